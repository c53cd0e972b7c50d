"""`pynq-mmul run`: runs an ONNX model on photographs, or on the arrays in some files."""

import argparse
import os
import re
import sys
from collections.abc import Collection, Sequence
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Any, TextIO

import numpy as np

from .. import api
from ..files.folders import expand_folders, is_photograph
from ..support.progress import say
from .main import BAD_INPUT
from .matrix_files import STANDARD_OUTPUT, check_output, is_npy, read_matrix, write_matrix
from .options import add_device_options, launched_ranks, say_times
from .run_photographs import run_photographs
from .top_classes import Labels

if TYPE_CHECKING:
    from ..operations.model import Model


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="an ONNX file")
    parser.add_argument(
        "inputs",
        nargs="*",
        metavar="INPUT",
        help="photographs and folders; or a .npy or CSV file for each input, in order or as NAME=FILE",
    )
    parser.add_argument(
        "-o",
        "--output",
        action="append",
        metavar="OUTPUT",
        help="a .npy or .csv file; repeat it for more outputs, in order or as NAME=FILE "
        "(default: the first output as CSV on standard output)",
    )
    parser.add_argument(
        "--labels",
        metavar="FILE",
        help="print the top classes, by the names in this file: one a line, or JSON",
    )
    add_device_options(parser)
    parser.add_argument("--report", action="store_true", help="say where each node ran, on standard error")


def run(args: argparse.Namespace) -> int:
    if launched_ranks() > 1:
        raise ValueError("a model runs on one board; run the command without mpiexec")
    os.stat(args.model)  # these come before a device is opened, which can mean a long build
    labels = None if args.labels is None else Labels(args.labels)

    # Standard output is the result's alone, whatever a device's libraries print.
    stdout, streamed = sys.stdout, None
    with redirect_stdout(sys.stderr), api.open(args.device, args.config) as device:
        model = device.load_model(args.model)
        paths = _output_paths(args.output, model, labels)
        photographs = _photographs_among(args.inputs, model)
        if photographs is None:
            results = _run_once(model, _read_inputs(args.inputs, model), labels, stdout)
        elif len(photographs) == 1 and not os.path.isdir(args.inputs[0]) and not labels:
            results = _run_once(model, model.prepare(photographs[0]), labels, stdout)
        else:
            streamed = run_photographs(model, photographs, paths, labels, stdout)
            if not streamed.done:
                return BAD_INPUT  # each file has been named
            results = streamed.outputs
        report = model.report()
    for name in filter(results.__contains__, paths):
        _write_output(name, results[name], paths[name])

    if args.report:
        print(report, file=sys.stderr)
    else:
        say(report.summary)
    if unwritten := [name for name in model.outputs[1 if labels else 0 :] if name not in paths]:
        say(f"not written: {', '.join(unwritten)}; add -o NAME=FILE for each")
    if streamed is None:
        say_times(device)
        return 0
    say(str(streamed))
    return BAD_INPUT if streamed.failed else 0


def _output_paths(words: Sequence[str] | None, model: "Model", labels: Labels | None) -> dict[str, str]:
    paths = _by_name(words or ([] if labels else ["-"]), model.outputs, "output")
    _check_outputs(list(paths.values()))
    if labels and any(path in STANDARD_OUTPUT for path in paths.values()):
        raise ValueError("with --labels, standard output holds the classes; give -o a file")
    return paths


def _photographs_among(words: Sequence[str], model: "Model") -> list[str] | None:
    """The files, if the inputs are photographs and not arrays."""
    paths = [word.removeprefix(f"{next(iter(model.inputs), '')}=") for word in words]
    # A text file cannot hold frames, so any file but NumPy's is then taken for a photograph.
    if [each.takes_frames for each in model.inputs.values()] == [True]:
        found = any(path != "-" and not re.search(r"(?i)\.np[yz](:|$)", path) for path in paths)
    else:
        found = any(is_photograph(path) or os.path.isdir(path) for path in paths)
    return expand_folders(paths) if found else None


def _run_once(model: "Model", feeds: dict[str, Any], labels: Labels | None, stdout: TextIO) -> dict[str, Any]:
    outputs = model.run(None, feeds)
    if labels:
        print(*labels.top(outputs[0]), sep="\n", file=stdout)
    return dict(zip(model.outputs, outputs, strict=True))


def _read_inputs(words: Sequence[str], model: "Model") -> dict[str, Any]:
    files = _by_name(words, model.inputs, "input")
    return {name: _read_input(path, model.inputs[name].dtype) for name, path in files.items()}


def _by_name(words: Sequence[str], names: Collection[str], kind: str) -> dict[str, str]:
    """Pairs files with the model's names. Those that are not given as NAME=FILE take the rest in order."""
    paths = {}
    unnamed = []
    choices = f"the model's {kind}s are {', '.join(map(repr, names))}"
    for word in words:
        name, equals, path = word.partition("=")
        if equals and name in names:
            if name in paths:
                raise ValueError(f"the {kind} {name!r} is given twice")
            paths[name] = path
        elif equals and os.sep not in name and not os.path.exists(word):
            raise ValueError(f"there is no {kind} {name!r}; {choices}")
        else:
            unnamed.append(word)
    free = [name for name in names if name not in paths]
    if len(unnamed) > len(free):
        raise ValueError(f"{len(words)} {kind} files are too many; {choices}")
    return paths | dict(zip(free, unnamed, strict=False))


def _check_outputs(paths: Sequence[str]) -> None:
    for path in paths:
        check_output(path)
    if len(set(map(os.path.realpath, paths))) < len(paths):
        raise ValueError("two outputs would go to the same file")


def _read_input(path: str, dtype: np.dtype | None) -> np.ndarray:
    """A .npy file must have the model's type. Text has none, so it takes the model's."""
    values = read_matrix(path)
    if is_npy(path) or dtype is None:
        return values
    with np.errstate(all="ignore"):
        converted = values.astype(dtype)
    fits = np.isfinite(converted) == np.isfinite(values) if dtype.kind == "f" else converted == values
    if not fits.all():
        raise ValueError(f"{path}: the model takes {dtype}, which cannot hold all these values")
    return converted


def _write_output(name: str, result: Any, path: str) -> None:
    if not (isinstance(result, np.ndarray) and result.dtype.kind in "biuf"):
        raise ValueError(
            f"the output {name!r} is not an array of numbers, so it can only be read from Python"
        )
    if result.ndim > 2 and not is_npy(path):
        where = "standard output" if path in STANDARD_OUTPUT else path
        say(f"{where}: wrote the shape {result.shape} as rows; a .npy file would keep it")
        result = result.reshape(-1, result.shape[-1])
    write_matrix(result, path)
