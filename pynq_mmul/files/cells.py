"""The lines and cells of a text file, and what each looks like."""

import csv
import re
from typing import NamedTuple

NUMBER = re.compile(
    r"[-+−]?(?:(?:[0-9]+(?:\.[0-9]*|,[0-9]+)?|[.,][0-9]+)(?:[eE][-+]?[0-9]+)?|0[xX][0-9a-fA-F]{1,12})"
)
HEX_BYTE = re.compile(r"[0-9a-fA-F]{2}")
GROUPED = re.compile(r"[-+−]?[1-9][0-9]{0,2}(?:[.,'’\s][0-9]{3})+(?:[.,][0-9]+)?")  # as 1'234'567.8 is
MAYBE_THOUSANDS = re.compile(r"[-+−]?[1-9][0-9]{0,2}[.,][0-9]{3}")
TOKEN = re.compile(r'[^\s,;|"]+')  # a cell, whatever the separator
PLACEHOLDERS = {"", "-", "?"}
SPACES = " "  # as a separator, any run of white space

# What spreadsheets and data frames write where a value is missing. A spreadsheet's errors, such as #DIV/0!,
# #NV and #ЗНАЧ!, are in capitals in every language, and #### is a number too wide for its column.
_MISSING = re.compile(r"#+|#[¡¿]?[^\W\da-z]/?[^\sa-z,;|]+|(?i:[-+]?(?:nan|inf)|n/?a|null|none|true|false)")
_BETWEEN_CELLS = re.compile(r"[ \t]+|(?<!\d)\s+|\s+(?!\d{3}\b)")  # a no-break space may group thousands
_HAS_CONTENT = re.compile(r'[^\s,;"]')
_LOOKALIKES = str.maketrans("OolI", "0011")
_SHOWN_CHARACTERS = 40


class Line(NamedTuple):
    number: int  # in the file, from 1
    text: str


def quoted(text: str) -> str:
    """A user's text, short and printable enough for a one-line message."""
    return repr(text if len(text) <= _SHOWN_CHARACTERS else text[:_SHOWN_CHARACTERS] + "...")


def is_comment(line: str, single_column: bool = False) -> bool:
    """Whether a line starts with #, and not as a row does whose first cell is a spreadsheet's error."""
    text = line.strip()
    if not text.startswith("#"):
        return text.startswith("```")  # pasted from Markdown
    first, *rest = TOKEN.findall(text)
    if not _MISSING.fullmatch(first) or text == "#" or text.startswith("# "):
        return True
    if text[len(first) :].lstrip().startswith((",", ";", "|")):
        return False
    if not rest:
        return not (single_column or re.search("[/!?]", first))
    return not all(is_number(cell) or _MISSING.fullmatch(cell) for cell in rest)


def is_blank(line: str) -> bool:
    # A lone "" is how CSV writers mark a missing value in a single column.
    return not _HAS_CONTENT.search(line) and line != '""'


def is_number(cell: str) -> bool:
    return NUMBER.fullmatch(cell) is not None


def resembles_number(cell: str) -> bool:
    """True of 7S, l2, x75 and NA; false of B, x1 and 8x1 matrix."""
    digits = sum(map(str.isdigit, cell))
    letters = sum(map(str.isalpha, cell))
    if _MISSING.fullmatch(cell):
        return True
    if not digits:
        return cell in PLACEHOLDERS
    if is_number(cell.translate(_LOOKALIKES)):
        return True
    return letters <= 1 and (digits > letters or cell[0].isdigit())


def split_cells(line: str, separator: str) -> list[str]:
    """A line's cells, without quotes, padding or the empty cells that trailing separators make."""
    cells = [cell.strip() for cell in _split(line, separator)]
    if '"' in line:
        cells = [_without_quotes(cell) for cell in cells]
    while len(cells) > 1 and not cells[-1]:
        cells.pop()
    return cells


def _split(line: str, separator: str) -> list[str]:
    if separator == SPACES:
        return line.split() if line.isascii() else _BETWEEN_CELLS.split(line.strip())
    if '"' not in line:
        return line.split(separator)
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        return line.split(separator)


def _without_quotes(cell: str) -> str:
    is_quoted = len(cell) > 1 and cell[0] == cell[-1] == '"'
    return cell[1:-1].strip() if is_quoted else cell
