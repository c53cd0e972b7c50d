"""Turns rows of text into numbers: with NumPy, which may decline, or a cell at a time, which explains."""

import math
import re
import warnings

import numpy as np

from .cells import GROUPED, HEX_BYTE, MAYBE_THOUSANDS, SPACES, is_number, quoted, split_cells
from .dialect import Dialect

_POINT_AND_THREE_DIGITS = re.compile(r"\.[0-9]{3}(?![0-9])")


class RowError(ValueError):
    """A row that cannot be read. `column` counts from 1, and is None where the whole row is at fault."""

    def __init__(self, problem: str, column: int | None = None) -> None:
        super().__init__(problem)
        self.column = column


def parse_bare_numbers(text: str, dialect: Dialect) -> np.ndarray | None:
    """Reads whole lines that hold nothing but the right count of finite numbers."""
    if not text.isascii() or text.isspace():
        return None
    if "." in dialect.doubtful_marks and _POINT_AND_THREE_DIGITS.search(text):
        return None
    if dialect.decimal_comma and dialect.separator != ",":
        text = re.sub(",(?=[0-9])", ".", text)
    lines = text.split("\n")[:-1]
    values = None
    if _may_be_integers(text):  # which are read twice as fast
        values = _load(lines, np.int16, dialect.separator)
    if values is None:
        values = _load(lines, np.float64, dialect.separator)
    if values is None or values.shape != (len(lines), dialect.width) or not np.isfinite(values).all():
        return None
    return values


def _may_be_integers(text: str) -> bool:
    has_negative_zero = "-" in text and "-0" in text  # the first search is much the quicker
    return not (has_negative_zero or any(mark in text for mark in ".eE"))


def _load(lines: list[str], dtype: type[np.number], separator: str) -> np.ndarray | None:
    delimiter = None if separator == SPACES else separator
    with warnings.catch_warnings():
        warnings.simplefilter("error", DeprecationWarning)  # or NumPy 1 would wrap a large integer round
        try:
            return np.loadtxt(lines, dtype, comments=None, delimiter=delimiter, ndmin=2)
        except ValueError:
            return None


def parse_plain_rows(lines: list[str], dialect: Dialect) -> np.ndarray | None:
    """Reads bare numbers once trailing separators, margins, labels and quotes are taken off."""
    separator, width = dialect.separator, dialect.width
    rows = [line.rstrip(separator + " ") for line in lines]
    if dialect.margin:
        margin = separator * dialect.margin
        if not all(row.startswith(margin) for row in rows):
            return None
        rows = [row[dialect.margin :] for row in rows]
    if dialect.labelled:
        cut = [(row.lstrip() if separator == SPACES else row).partition(separator) for row in rows]
        if any(label.count('"') % 2 for label, _, _ in cut):
            return None
        rows = [rest for _, _, rest in cut]
    text = "\n".join(rows) + "\n"
    if '"' in text and text.count('"') == 2 * width * len(rows):
        text = text.replace('"', "")
    return parse_bare_numbers(text, dialect)


def parse_row(line: str, dialect: Dialect) -> list[float]:
    """Reads one row a cell at a time. This is the definition of what is accepted."""
    cells = split_cells(line, dialect.separator)
    for column, cell in enumerate(cells[: dialect.margin], 1):
        if cell:
            raise RowError(f"{quoted(cell)} stands in a column that is empty in the rows above", column)
    skipped = dialect.skipped_columns
    values = [_parse_cell(cell, column, dialect) for column, cell in enumerate(cells[skipped:], skipped + 1)]
    ends_with_separator = dialect.separator != SPACES and line.rstrip(" ").endswith(dialect.separator)
    if len(values) < dialect.width and ends_with_separator:
        raise RowError("the cell is empty", len(cells) + 1)
    if len(values) != dialect.width:
        count = "1 value" if len(values) == 1 else f"{len(values)} values"
        raise RowError(f"this row has {count}, but should have {dialect.width}")
    return values


def _parse_cell(cell: str, column: int, dialect: Dialect) -> float:
    if not cell:
        raise RowError("the cell is empty", column)
    if not is_number(cell):
        problem = "is not a number"
        if GROUPED.fullmatch(cell):
            problem = "has thousands separators; save without them"
        elif HEX_BYTE.fullmatch(cell):
            problem += f"; if it is hexadecimal, write 0x{cell}, or name a $readmemh file .mem"
        raise RowError(f"{quoted(cell)} {problem}", column)
    text = cell.replace(",", ".").replace("−", "-")
    if MAYBE_THOUSANDS.fullmatch(cell) and any(mark in cell for mark in dialect.doubtful_marks):
        readings = f"may be {float(text):g} or, with a thousands separator, {text.replace('.', '')}"
        raise RowError(f"{quoted(cell)} {readings}; save with commas and decimal points only", column)
    value = float.fromhex(text) if "x" in text.lower() else float(text)
    if math.isinf(value):
        raise RowError(f"{quoted(cell)} is too large", column)
    return value
