"""Runs each notebook from top to bottom. Their own asserts check their results against NumPy."""

import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from tests.models.hub import use_made_up_hub

FOLDER = Path(__file__).parents[2] / "notebooks"
NOTEBOOKS = sorted(FOLDER.glob("*.ipynb"))
DRAWS = re.compile(r"^(figure, axes = |show\(|draw\(|\w+\.plot\(\)$)", re.MULTILINE)
BUILDS_RTL = re.compile(r'pm\.open\("rtl"|pm\.cluster\(|open_module\(')

each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def read(path):
    return nbformat.read(path, as_version=4)


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def test_the_index_lists_every_notebook():
    listed = re.findall(r"\]\((\S+\.ipynb)\)", (FOLDER / "README.md").read_text(encoding="utf-8"))
    assert listed
    assert listed == [path.name for path in NOTEBOOKS]


@each_notebook
def test_it_is_committed_with_its_plots_and_no_other_output(path):
    notebook = read(path)
    nbformat.validate(notebook)
    for cell in code_cells(notebook):
        is_stored = DRAWS.search(cell.source) and "not-stored" not in cell.metadata.get("tags", [])
        stored = [list(output.data) for output in cell.outputs]
        assert stored == [["image/png"]] * bool(is_stored), "run scripts/store_plots.py"


@each_notebook
def test_it_says_so_before_it_needs_verilator(path):
    cells = read(path).cells
    needs = [
        at for at, cell in enumerate(cells) if cell.cell_type == "code" and BUILDS_RTL.search(cell.source)
    ]
    says = [at for at, cell in enumerate(cells) if "needs Verilator 5" in cell.source]
    assert says
    assert all(says[0] < at for at in needs)


@pytest.mark.slow
@each_notebook
def test_it_runs_and_draws_its_plots(path, tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    use_made_up_hub(tmp_path / "hub", monkeypatch)
    notebook = NotebookClient(read(path), resources={"metadata": {"path": tmp_path}}).execute()

    drawing = [cell for cell in code_cells(notebook) if DRAWS.search(cell.source)]
    assert drawing
    for cell in drawing:
        assert sum("image/png" in output.get("data", {}) for output in cell.outputs) == 1, cell.source
