"""Matrices in users' files. Every error names the file; `-` is standard input or output."""

import io
import os
import re
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from ..files import formats
from ..files.memory_images import read_coe, read_readmemh
from ..files.reader import TextMatrix, read_text
from ..files.replace import naming_errors, replacing
from ..files.writer import csv_blocks
from ..operations.matmul import result_shape
from ..operations.operands import as_8_bit
from ..support.arguments import OperandError, as_numbers
from ..support.progress import say

FilePath = str | os.PathLike[str]

STANDARD_OUTPUT = ("-", "/dev/stdout")
_MEMORY_IMAGES = (formats.COE, formats.READMEMH)
_WHOLE_TEXT_READERS = {
    formats.COE: read_coe,
    formats.READMEMH: read_readmemh,
    formats.MATRIX_MARKET: formats.read_matrix_market,
}


@dataclass(frozen=True)
class _MatrixFile:
    """What was read from one file."""

    name: str  # for messages
    format: str
    values: np.ndarray
    text: TextMatrix | None = None  # if it was CSV


def read_matrix(path: FilePath) -> np.ndarray:
    """The real numbers in a file. Text gives two dimensions, in the narrowest type that is exact."""
    file = _read(path)
    say_notes(file)
    return file.values


def read_operands(
    path_a: FilePath, path_b: FilePath, k: int | None = None, signed: str | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Two 8-bit arrays that can be multiplied. `k` and `signed` are the commands' options."""
    if os.fspath(path_a) == os.fspath(path_b) == "-":
        raise ValueError("only one of A and B can come from standard input")
    if k is not None and k < 1:
        raise ValueError(f"-k must be 1 or more, not {k}")
    a, b = read_operand(path_a), read_operand(path_b)
    if k:
        a = replace(a, values=_with_depth(a, k, axis=1))
        b = replace(b, values=_with_depth(b, k, axis=0))
    if signed in ("A", "AB"):
        a = replace(a, values=a.values.view(np.int8))
    if signed in ("B", "AB"):
        b = replace(b, values=b.values.view(np.int8))
    try:
        result_shape(a.values.shape, b.values.shape)
    except ValueError as error:
        remarks = "".join(f" ({file.name}: {note})" for file in (a, b) for note in _notes(file))
        raise ValueError(f"{a.name} and {b.name}: {error}{_mismatch_hint(a, b)}{remarks}") from None
    say_notes(a)
    say_notes(b)
    return a.values, b.values


def read_operand(path: FilePath) -> _MatrixFile:
    file = _read(path)
    try:
        return replace(file, values=as_8_bit(file.values, file.name))
    except OperandError as error:
        if file.text is None:
            raise
        raise ValueError(f"{file.name}: {file.text.place(*error.index)}: {error.problem}") from None


def check_output(path: FilePath | None, dimensions: int = 2) -> None:
    """Refuses an output that `write_matrix` could not write, so that no work is done for nothing."""
    if dimensions > 2 and not is_npy(path):
        raise ValueError(f"CSV cannot hold a result of {dimensions} dimensions; write it with -o RES.npy")
    if path is None or os.fspath(path) in STANDARD_OUTPUT:
        return
    target = Path(path)
    is_ours = formats.format_by_name(target.name) in (formats.CSV, formats.NPY)
    if not is_ours or target.suffix.lower() == ".tsv":
        raise ValueError(f"{path}: cannot write {target.suffix} files; name the output .csv or .npy")
    check_writable(path)


def check_writable(path: FilePath) -> None:
    target = Path(path)
    if target.is_dir() or os.fspath(path).endswith((os.sep, "/")):
        raise ValueError(f"{path}: the output must be a file, not a folder")
    if target.exists() and not os.access(target, os.W_OK):
        raise ValueError(f"{path}: the file is read-only")
    if target.is_file() or not target.exists():
        folder = target.resolve().parent
        if not folder.is_dir():
            raise ValueError(f"{path}: the folder {folder} does not exist")
        if not os.access(folder, os.W_OK):
            raise ValueError(f"{path}: the folder {folder} is read-only")


def write_matrix(array: np.ndarray, path: FilePath | None = None) -> None:
    """Writes .npy if `path` says so, or else CSV, with a vector as a column. None is standard output."""
    array = np.asarray(array)
    check_output(path, array.ndim)
    blocks = csv_blocks(array if array.ndim == 2 else array.reshape(-1, 1))
    if path is None or os.fspath(path) in STANDARD_OUTPUT:
        sys.stdout.writelines(block.decode() for block in blocks)
        sys.stdout.flush()
        return
    with replacing(path) as stream:
        if is_npy(path):
            # Given a real file, NumPy asks for its position, which a pipe does not have.
            np.lib.format.write_array(SimpleNamespace(write=stream.write), array, allow_pickle=False)
        else:
            stream.writelines(blocks)


def is_npy(path: FilePath | None) -> bool:
    return path is not None and Path(path).suffix.lower() == ".npy"


def _read(path: FilePath) -> _MatrixFile:
    name = "standard input" if os.fspath(path) == "-" else os.fspath(path)
    path, member = _split_member(os.fspath(path))
    with naming_errors(name), _open(path) as stream:
        kind = formats.format_of(stream, path)
        try:
            contents = _parse(stream, kind, member)
        except UnicodeDecodeError:
            raise ValueError(f"{name}: not UTF-8 text; save it as CSV UTF-8, or as .npy") from None
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None
    if isinstance(contents, TextMatrix):
        return _MatrixFile(name, kind, contents.values, contents)
    return _MatrixFile(name, kind, as_numbers(contents, name))


def _split_member(path: str) -> tuple[str, str | None]:
    """FILE.npz:NAME is one array of an archive, unless a file has that whole name."""
    parts = re.fullmatch(r"(?i)(.*\.npz):(.+)", path)
    if parts and not os.path.exists(path):
        return parts[1], parts[2]
    return path, None


def _open(path: str) -> io.BufferedReader:
    if path == "-":
        return open(0, "rb", closefd=False)
    return open(path, "rb")


def _parse(stream: io.BufferedReader, kind: str, member: str | None) -> np.ndarray | TextMatrix:
    if kind == formats.NPY:
        return formats.read_npy(stream)
    if kind == formats.NPZ:
        return formats.read_npz(stream, member)
    if kind != formats.CSV and kind not in _WHOLE_TEXT_READERS:
        raise ValueError(f"cannot read {kind}; save the matrix as CSV or .npy")
    with io.TextIOWrapper(stream, encoding="utf-8-sig") as characters:
        if kind == formats.CSV:
            return read_text(characters)
        return _WHOLE_TEXT_READERS[kind](characters.read())


def _with_depth(file: _MatrixFile, k: int, axis: int) -> np.ndarray:
    """A list of values, row after row, as a matrix that is `k` long on `axis`."""
    values = file.values
    if values.ndim == 2 and values.shape[axis] == k:
        return values
    if file.format not in _MEMORY_IMAGES and values.squeeze().ndim > 1:
        raise ValueError(f"{file.name}: its shape {values.shape} does not agree with -k {k}")
    if values.size % k:
        raise ValueError(f"{file.name}: its {values.size:,} values are not a multiple of -k {k}")
    return values.reshape((k, -1) if axis == 0 else (-1, k))


def _notes(file: _MatrixFile) -> list[str]:
    """What was skipped, and any reading of a clean file that its author may not have meant."""
    if file.format in _MEMORY_IMAGES:  # which say nothing of shape or sign
        kind = "signed" if file.values.min() < 0 or file.values.dtype == np.int8 else "unsigned"
        return [f"read {file.format} data as {len(file.values)}x{file.values.shape[1]} {kind} bytes"]
    if file.text is None:
        return []
    notes, values, dialect = list(file.text.notes), file.values, file.text.dialect
    rows, columns = values.shape
    if not notes and rows > 1 and columns > 1 and np.array_equal(values[0], np.arange(columns)):
        notes.append(
            f"read line {dialect.first_line} (0, 1, 2, ...) as data; "
            "if it is pandas' header, save with header=False"
        )
    if dialect.separator == "," and columns == 2 and rows > 2 and not values[:, 1].any():
        notes.append("read two columns, the second all 0; if those are decimal commas, use decimal points")
    return notes


def say_notes(file: _MatrixFile) -> None:
    for note in _notes(file):
        say(f"{file.name}: {note}")


def _mismatch_hint(a: _MatrixFile, b: _MatrixFile) -> str:
    if a.format in _MEMORY_IMAGES or b.format in _MEMORY_IMAGES or a.values.shape[1:] == (1,):
        return "; if a file lists a matrix row after row, give the columns of A with -k"
    if b.text is None:
        return ""
    depth = a.values.shape[-1]
    if b.values.shape == (1, depth):
        return "; write a vector B with one value a line"
    if b.values.shape == (depth + 1, 1) and b.values[0, 0] == 0:
        return "; if B's first 0 is pandas' header, save with header=False"
    return ""
