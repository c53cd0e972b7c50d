"""Tells a file's format, and reads those that have a library: .npy, .npz and Matrix Market."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from .cells import quoted

NPY = ".npy"
NPZ = ".npz"
MATRIX_MARKET = "Matrix Market"
COE = ".coe"
READMEMH = "$readmemh"
CSV = "CSV"

_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_START_BYTES = 2048
_SPARSE_MEMBERS = {"format", "shape", "data"}  # of what scipy.sparse.save_npz writes
_INTEGER = r"[-+]?\d+"
_REAL = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"


class _Format(NamedTuple):
    name: str
    start: bytes  # a pattern for how its files start, if they have one
    suffixes: str


# Those that we read, and then others that people try, so that the message can name them.
_FORMATS = [
    _Format(NPY, rb"\x93", ".npy"),
    _Format(MATRIX_MARKET, rb"(?i)\s*%%?MatrixMarket", ".mtx .mm"),
    _Format(COE, rb"(?i)\s*(;.*\n\s*)*(memory_initialization_)?radix\s*=", ".coe"),
    _Format(READMEMH, rb"", ".mem .memh .vmem .hex"),
    _Format(
        "a spreadsheet",
        rb"(?s)PK.*(\[Content_Types|opendocument|xl/)|\xd0\xcf\x11\xe0",
        ".xlsx .xlsm .xls .ods",
    ),
    _Format(NPZ, rb"(?s)PK\x03\x04.{26}[^\0]{1,200}\.npy", ".npz"),
    _Format("an archive", rb"PK\x03\x04|\x1f\x8b|BZh\d|\xfd7zXZ", ".zip .gz .bz2 .xz .tar .7z"),
    _Format("a MATLAB file", rb"MATLAB \d\.\d MAT", ".mat"),
    _Format("an Octave sparse matrix", rb"(#.*\n)*# type: sparse", ""),
    _Format("a Harwell-Boeing file", rb"", ".rb .hb .rua .rsa"),
    _Format("an HDF5 file", rb"\x89HDF", ".h5 .hdf5"),
    _Format("a Parquet file", rb"PAR1\x15", ".parquet"),
    _Format("a pickle", rb"\x80[\x02-\x05]", ".pkl .pickle .pt .pth"),
    _Format("JSON or a bracketed list", rb'\s*(\[\s*(\[|[-\d.]+\s*[,\n])|\{\s*")', ".json"),
    _Format("an XML or HTML file", rb"(?i)\s*<(\?xml|!doctype|html|table)", ".xml .html .htm"),
    _Format("an ARFF file", rb"(?i)\s*(%.*\n\s*)*@relation", ".arff"),
    _Format("an Intel HEX file", rb"(?i):[0-9a-f]{10}", ".ihex .mcs"),
    _Format("a MIF file", rb"(?is)(?=.*\bDEPTH\s*=).*\bCONTENT\s+BEGIN", ".mif"),
    _Format("a $readmemb file", rb"", ".memb"),
    _Format(
        "an image",
        rb"\x89PNG|\xff\xd8\xff|P[2-6]\s+(#.*\n\s*)*\d+ \d+\s+\d+\s*\n",
        ".png .jpg .jpeg .pbm .pgm .ppm",
    ),
    _Format("a PDF file", rb"%PDF-", ".pdf"),
    _Format("raw binary data", rb"", ".bin .raw"),
]


def format_by_name(path: str) -> str:
    suffix = Path(path).suffix.lower()
    return next((each.name for each in _FORMATS if suffix in each.suffixes.split()), CSV)


def format_of(stream: io.BufferedReader, path: str) -> str:
    """By how the file starts, and failing that by its name."""
    start = stream.peek(1)[:_START_BYTES].removeprefix(_BYTE_ORDER_MARK)
    for each in _FORMATS:
        if each.start and re.match(each.start, start):
            return each.name
    return format_by_name(path)


def read_npy(stream: io.BufferedReader) -> np.ndarray:
    source = stream if stream.seekable() else SimpleNamespace(read=stream.read)
    with _explained(NPY):
        array = np.lib.format.read_array(source, allow_pickle=False)
    if stream.read(1):
        raise ValueError("more data follows the first array; save one array a file")
    return array


def read_npz(stream: io.BufferedReader, member: str | None) -> np.ndarray:
    source: Any = stream if stream.seekable() else io.BytesIO(stream.read())
    with _explained(NPZ), np.lib.npyio.NpzFile(source) as archive:
        names = archive.files
        if member is None and _SPARSE_MEMBERS.issubset(names):
            source.seek(0)
            return _dense(import_module("scipy.sparse").load_npz(source))
        if member in names or (member is None and len(names) == 1):
            return archive[member or names[0]]
    raise ValueError(f"it holds {', '.join(names) or 'no array'}; name one, as in FILE.npz:NAME")


def read_npz_members(stream: Any) -> dict[str, np.ndarray]:
    with _explained(NPZ), np.lib.npyio.NpzFile(stream) as archive:
        return dict(archive)


def read_matrix_market(text: str) -> np.ndarray:
    _require_numbers(text)
    with _explained(MATRIX_MARKET):
        return _dense(import_module("scipy.io").mmread(io.BytesIO(f"{text.strip()}\n".encode())))


def _require_numbers(text: str) -> None:
    """SciPy stops reading a number at the first character that it does not expect, and says nothing."""
    number = _INTEGER if re.match(r".*\binteger\b", text.lstrip()) else _REAL
    line_that_is_no_comment = r"(?m)^(?![ \t]*%)"
    earlier_words = r"(?:.*?[ \t])??"
    word_that_is_no_number = rf"(?!{number}(\s|$))(?P<word>\S+)"
    if bad := re.search(line_that_is_no_comment + earlier_words + word_that_is_no_number, text):
        line = text.count("\n", 0, bad.start()) + 1
        raise ValueError(
            f"line {line}: {quoted(bad['word'])} is not a number of the type that line 1 declares"
        )


def _dense(matrix: Any) -> np.ndarray:
    if isinstance(matrix, np.ndarray):
        return matrix
    if hasattr(matrix, "check_format"):
        matrix.check_format()  # toarray trusts the indices
    return matrix.toarray()


@contextmanager
def _explained(kind: str) -> Iterator[None]:
    """The libraries raise a dozen kinds of error for a damaged file."""
    try:
        yield
    except ImportError:
        raise ValueError(f"reading this {kind} file needs SciPy: pip install scipy") from None
    except Exception as error:
        if "allow_pickle=False" in str(error):
            raise ValueError(
                "holds pickled Python objects, which are never loaded; save an array of numbers"
            ) from None
        first_line, _, _ = str(error).partition("\n")
        raise ValueError(f"not a readable {kind} file ({first_line[:120]})") from None
