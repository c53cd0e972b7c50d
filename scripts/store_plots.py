"""Runs the notebooks that are named, or all, and saves them with their plots for those who only read them.

Other outputs are dropped, and so is the plot of a cell tagged `not-stored`. The plot of a cell tagged
`figure:NAME` also goes to docs/images/NAME.png.
"""

import base64
import sys
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient

ROOT = Path(__file__).resolve().parent.parent
PNG = "image/png"


def keep_only_plots(cell: nbformat.NotebookNode) -> None:
    tags = cell.metadata.get("tags", [])
    plots = [output.data[PNG] for output in cell.outputs if PNG in output.get("data", {})]
    if "not-stored" in tags:
        plots = []
    cell.outputs = [nbformat.v4.new_output("display_data", {PNG: plot}) for plot in plots]
    cell.execution_count = None
    for tag in tags:
        if tag.startswith("figure:"):
            name = tag.removeprefix("figure:")
            (ROOT / "docs" / "images" / f"{name}.png").write_bytes(base64.b64decode(plots[0]))


def store_plots(path: Path) -> None:
    notebook = nbformat.read(path, as_version=4)
    metadata = dict(notebook.metadata)  # running it adds this machine's Python version
    with tempfile.TemporaryDirectory() as folder:
        NotebookClient(notebook, record_timing=False, resources={"metadata": {"path": folder}}).execute()
    for cell in notebook.cells:
        if cell.cell_type == "code":
            keep_only_plots(cell)
    notebook.metadata = nbformat.from_dict(metadata)
    nbformat.write(notebook, path)


if __name__ == "__main__":
    named = [Path(argument) for argument in sys.argv[1:]]
    for notebook_path in named or sorted((ROOT / "notebooks").glob("*.ipynb")):
        store_plots(notebook_path)
        print(notebook_path.name, flush=True)
