"""How a text file writes its matrix: the separator, the lines above the data, row labels and decimal mark.

All of it is worked out from the file's first lines.
"""

import re
from dataclasses import dataclass, replace

from .cells import (
    GROUPED,
    HEX_BYTE,
    MAYBE_THOUSANDS,
    PLACEHOLDERS,
    SPACES,
    TOKEN,
    Line,
    is_number,
    resembles_number,
    split_cells,
)

_DECLARATION = re.compile(r'"?sep=([,;:|\t ])"?[,;\s]*', re.IGNORECASE)  # Excel's, on the first line
# Signs of each separator, the preferred first. Spaces count only between numbers: "1, 2" has commas.
_SEPARATORS = {";": ";", "\t": r"\t", "|": r"\|", ",": ",", SPACES: r"[^\s,;|]\s+[^\s,;|]"}
_NUMBERED_NAMES = re.compile(r"(\D)\d(\1\d)*")  # such as c1, c2 and c3, joined
_INDEX_NAMES = {"", "id", "idx", "index", "no", "no.", "nr", "row", "unnamed: 0"}
_SAMPLE_CHARACTERS = 2000

Row = list[str]  # a line's cells


@dataclass(frozen=True)
class Dialect:
    """What it takes to read the rows of one file."""

    separator: str
    first_line: int = 1
    width: int = 0  # numbers in a row
    margin: int = 0  # empty columns on the left
    labelled: bool = False  # a column of row labels follows the margin
    decimal_comma: bool = False
    doubtful_marks: str = ","  # before three digits, these may group thousands

    @property
    def skipped_columns(self) -> int:
        return self.margin + 1 if self.labelled else self.margin


def find_dialect(head: list[Line]) -> Dialect | None:
    """The dialect that a file's first lines show, blanks and comments aside. None if they hold no number."""
    declared = _DECLARATION.fullmatch(head[0].text) if head else None
    lines = head[1:] if declared else head
    shares = [_share_of_numbers(line.text) for line in lines]
    if not any(shares):
        return None
    surest = shares.index(max(shares))  # the line that is most clearly data
    separator = declared[1] if declared else _find_separator(lines[surest:])
    rows = [split_cells(line.text, separator) for line in lines]
    margin = min(_leading_empty_cells(row) for row in rows[surest:] + rows[-2:])

    start = _count_titles(rows[:surest], margin, width=len(rows[surest]) - margin)
    labelled = False
    if _is_pandas_header(rows[start], rows[start + 1 :]):
        start += 1
        labelled = True
    elif start:
        header, *below = (row[margin:] for row in rows[start - 1 :])
        labelled = _announces_labels(header, below, lines[start].text, separator)
    dialect = Dialect(separator, lines[start].number, margin=margin, labelled=labelled)

    data = [row[dialect.skipped_columns :] for row in rows[start:]]
    width = _usual_width(data)
    if start:
        width = max(width, _named_columns(rows[start - 1], lines[start].text, dialect))
    return _with_decimal_mark(replace(dialect, width=width), {cell for row in data for cell in row})


def _share_of_numbers(line: str) -> float:
    tokens = TOKEN.findall(line[:_SAMPLE_CHARACTERS])
    if len(line) > _SAMPLE_CHARACTERS:
        tokens = tokens[:-1]  # it may be cut short
    return sum(map(is_number, tokens)) / max(1, len(tokens))


def _find_separator(lines: list[Line]) -> str:
    """The separator that yields the most rows of numbers, and then the most numbers."""
    samples = [line.text[:_SAMPLE_CHARACTERS] for line in lines]
    candidates = _likely_separators(samples)
    for separator in candidates:
        if _leaves_grouped_numbers(samples, separator):
            return separator
    return max(candidates, key=lambda separator: _rows_and_numbers(samples, separator))


def _likely_separators(samples: list[str]) -> list[str]:
    """Those in most of the lines, or failing that in any."""
    lines_with = {
        separator: sum(1 for text in samples if re.search(sign, text))
        for separator, sign in _SEPARATORS.items()
    }
    usual = [separator for separator, count in lines_with.items() if 2 * count > len(samples)]
    seen = [separator for separator, count in lines_with.items() if count]
    return usual or seen or [","]


def _leaves_grouped_numbers(samples: list[str], separator: str) -> bool:
    """Whether the cells that are no plain numbers are all like 1 500, which spaces would cut in two."""
    others = [cell for text in samples for cell in split_cells(text, separator) if not is_number(cell)]
    return bool(others) and all(GROUPED.fullmatch(cell) for cell in others)


def _rows_and_numbers(samples: list[str], separator: str) -> tuple[int, int]:
    """How many rows hold only numbers, and how many numbers there are in all."""
    rows = [[is_number(cell) for cell in split_cells(text, separator) if cell] for text in samples]
    return sum(map(all, rows)), sum(map(sum, rows))


def _leading_empty_cells(row: Row) -> int:
    return next((i for i, cell in enumerate(row) if cell), 0)


def _count_titles(rows: list[Row], margin: int, width: int) -> int:
    """How many of the rows above the surest one are titles or headers."""
    for count, row in enumerate(rows):
        cells = row if any(row[:margin]) else row[margin:]
        if _resembles_data(cells, width, below_title=count > 0):
            return count
    return len(rows)


def _resembles_data(cells: Row, width: int, below_title: bool) -> bool:
    """Whether a line above the first sure row is a row with a mistake in it, and no title or header."""
    numbers = sum(map(is_number, cells))
    if numbers and (len(cells) == width or 2 * numbers > len(cells)):
        return True
    if PLACEHOLDERS.issuperset(cells):  # under a title, a rule or a row of units
        return not below_title
    if all(map(HEX_BYTE.fullmatch, cells)) and not _NUMBERED_NAMES.fullmatch("".join(cells)):
        return True  # AB,C3 is hexadecimal, but c1,c2 a header
    return all(map(resembles_number, cells))


def _counts_from(first: int, cells: list[str]) -> bool:
    return bool(cells) and all(cell == str(i) for i, cell in enumerate(cells, first))


def _is_pandas_header(row: Row, below: list[Row]) -> bool:
    """An empty corner, with the columns and the rows numbered from 0."""
    return not row[0] and _counts_from(0, row[1:]) and _counts_from(0, [each[0] for each in below])


def _announces_labels(header: Row, rows: list[Row], first_row_text: str, separator: str) -> bool:
    """Whether the first column holds row labels, by its words or by the header's corner."""
    first_column = [row[0] for row in rows if row]
    width = len(rows[0])
    if not header or width < 2:
        return False
    if len(header) == width:
        is_words = len(first_column) > 1 and not any(map(resembles_number, first_column))
        return is_words or header[0].lower().lstrip("#") in _INDEX_NAMES
    # R writes no corner. Between spaces a title could pass for such a header, but R quotes its labels.
    lacks_corner = len(header) == width - 1 > 1 and (first_row_text.startswith('"') or separator != SPACES)
    return lacks_corner and (_counts_from(0, first_column) or _counts_from(1, first_column))


def _usual_width(rows: list[Row]) -> int:
    """The commonest, so that a ragged first row is the one blamed."""
    widths = [len(row) for row in rows]
    return max(1, max(widths, key=widths.count))


def _named_columns(header: Row, first_row_text: str, dialect: Dialect) -> int:
    """The header's columns, if the first row has a separator for each, and otherwise 0.

    A named column without values is missing data, not a trailing separator.
    """
    if dialect.separator == SPACES or len(header) != first_row_text.count(dialect.separator) + 1:
        return 0
    return len(header) - dialect.skipped_columns


def _with_decimal_mark(dialect: Dialect, cells: set[str]) -> Dialect:
    """Settles what 1,000 and 1.000 mean from numbers that can be read only one way, such as 0,5."""
    numbers = [cell for cell in cells if is_number(cell)]
    semicolons = dialect.separator == ";"  # as saved where the comma is the decimal mark

    def is_surely_decimal(mark: str) -> bool:
        return any(mark in cell and not MAYBE_THOUSANDS.fullmatch(cell) for cell in numbers)

    # Numbers saved to three places all have the mark. Among bare integers it may well group thousands.
    if is_surely_decimal(",") or (semicolons and all("," in cell for cell in numbers)):
        return replace(dialect, decimal_comma=True, doubtful_marks=".")
    if semicolons and not is_surely_decimal(".") and any("." not in cell for cell in numbers):
        return replace(dialect, doubtful_marks=",.")
    return dialect
