"""Reads a matrix from text, a block of lines at a time, and remembers the line that each row came from."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import NamedTuple, TextIO

import numpy as np

from .cells import SPACES, Line, is_blank, is_comment, quoted
from .dialect import Dialect, find_dialect
from .numbers import RowError, parse_bare_numbers, parse_plain_rows, parse_row

BLOCK_CHARACTERS = 1 << 16  # small enough that the parser's arrays stay in the cache
MAX_LINE_CHARACTERS = 1 << 24
_HEAD_LINES = 108  # up to 100 of titles, and some rows
_HEAD_CHARACTERS = 1 << 17
_MIN_HEAD_LINES = 8


class _Block(NamedTuple):
    """Whole lines of the file, each with its line end."""

    first_number: int
    text: str

    def lines(self) -> Iterator[Line]:
        """Those that are not blank."""
        for number, text in enumerate(self.text.split("\n"), self.first_number):
            if not is_blank(text):
                yield Line(number, text)


@dataclass(frozen=True)
class TextMatrix:
    """A matrix, and where it stood in its file."""

    values: np.ndarray
    dialect: Dialect
    line_runs: list[Sequence[int]]  # the rows' line numbers, a block at a time
    notes: list[str]  # what was skipped

    def place(self, row: int, column: int) -> str:
        """Where an element stands in the file."""
        line = next(islice(chain.from_iterable(self.line_runs), row, None))
        return f"line {line}, column {column + self.dialect.skipped_columns + 1}"


def read_text(stream: TextIO) -> TextMatrix:
    """The matrix in `stream`, in the narrowest of uint8, int8, int16 and float64 that holds it exactly."""
    blocks = _blocks(stream)
    first_blocks, head = _read_head(blocks)
    dialect = find_dialect(head)
    if dialect is None:
        start = f"; line {head[0].number} is {quoted(head[0].text)}" if head else ""
        raise ValueError(f"found no rows of numbers{start}")
    titles = [line for line in head if line.number < dialect.first_line]
    has_verilog_comments = any(line.text.lstrip().startswith("//") for line in titles)
    if has_verilog_comments and (dialect.width == 1 or dialect.separator == SPACES):
        raise ValueError(
            "it has // comments, as a $readmemh file does; name it .mem if it is hexadecimal, or else use #"
        )

    rows = _Rows(dialect, titles)
    for block in chain(first_blocks, blocks):
        rows.add(block)
    return TextMatrix(rows.values, dialect, rows.line_runs, _notes(dialect, titles, rows.comments))


def _blocks(stream: TextIO) -> Iterator[_Block]:
    number = 1
    while text := stream.read(BLOCK_CHARACTERS):
        rest = stream.readline(MAX_LINE_CHARACTERS)
        if len(rest) == MAX_LINE_CHARACTERS:
            raise ValueError(f"a line is longer than {MAX_LINE_CHARACTERS:,} characters; use .npy")
        text += rest
        if not text.endswith("\n"):
            text += "\n"
        yield _Block(number, text)
        number += text.count("\n")


def _read_head(blocks: Iterator[_Block]) -> tuple[list[_Block], list[Line]]:
    """The first lines that are neither blank nor comments, and the blocks taken to find them."""
    taken: list[_Block] = []
    head: list[Line] = []
    size = 0
    for block in blocks:
        taken.append(block)
        for line in block.lines():
            if not is_comment(line.text):
                head.append(line)
                size += len(line.text)
            if len(head) == _HEAD_LINES or (size > _HEAD_CHARACTERS and len(head) >= _MIN_HEAD_LINES):
                return taken, head
    return taken, head


def _notes(dialect: Dialect, titles: list[Line], comments: list[Line]) -> list[str]:
    notes = []
    if titles:
        notes.append(_skipped(titles, "title or header"))
    if comments:
        notes.append(_skipped(comments, "comment"))
    if dialect.labelled:
        notes.append(f"skipped column {dialect.skipped_columns} as row labels")
    return notes


def _skipped(lines: list[Line], kind: str) -> str:
    number, text = lines[0]
    if len(lines) == 1:
        return f"skipped line {number} as a {kind}: {quoted(text)}"
    return f"skipped {len(lines)} {kind} lines, from line {number} to line {lines[-1].number}: {quoted(text)}"


def _has_word(line: str) -> bool:
    return re.search(r"(?<!#)\b[^\W\d]{3}", line) is not None


def _line_numbers(lines: list[Line]) -> Sequence[int]:
    """As a range where they have no gaps, which takes no memory."""
    unbroken = range(lines[0].number, lines[-1].number + 1)
    return unbroken if len(unbroken) == len(lines) else [line.number for line in lines]


def _needs_floats(values: np.ndarray) -> bool:
    """Whether any has a fraction, or is -0.0."""
    return bool(((values != np.rint(values)) | (np.signbit(values) & (values == 0))).any())


class _Rows:
    """The rows read so far."""

    def __init__(self, dialect: Dialect, titles: list[Line]) -> None:
        self.dialect, self._titles = dialect, titles
        self.values = np.empty((0, dialect.width), np.uint8)
        self.line_runs: list[Sequence[int]] = []
        self.comments: list[Line] = []
        self._low = self._high = 0

    def add(self, block: _Block) -> None:
        """Tries the quickest parser first: on the whole block, on its rows, and last a cell at a time."""
        if block.first_number >= self.dialect.first_line and not self.dialect.skipped_columns:
            values = parse_bare_numbers(block.text, self.dialect)
            if values is not None:
                self._append(values, range(block.first_number, block.first_number + len(values)))
                return
        lines = self._data_lines(block)
        if not lines:
            return
        values = parse_plain_rows([line.text for line in lines], self.dialect)
        if values is None:
            values = np.array([self._parse(line) for line in lines])
        self._append(values, _line_numbers(lines))

    def _data_lines(self, block: _Block) -> list[Line]:
        """Leaves out the titles, and moves the comments to `comments`."""
        lines = []
        for line in block.lines():
            if is_comment(line.text, single_column=self.dialect.width == 1):
                self.comments.append(line)
            elif line.number >= self.dialect.first_line or line not in self._titles:
                lines.append(line)
        return lines

    def _parse(self, line: Line) -> list[float]:
        try:
            return parse_row(line.text, self.dialect)
        except RowError as error:
            column = f", column {error.column}" if error.column else ""
            maybe_title = line.number <= self.dialect.first_line and _has_word(line.text)
            hint = "; if this line is a title or header, start it with # and a space" if maybe_title else ""
            raise ValueError(f"line {line.number}{column}: {error}{hint}") from None

    def _append(self, block: np.ndarray, line_numbers: Sequence[int]) -> None:
        if self.values.dtype != np.float64:
            self.values = self.values.astype(self._type_with(block), copy=False)
        # Growing in place keeps one copy of the matrix in memory, where joining blocks would keep two.
        self.values.resize((len(self.values) + len(block), self.dialect.width), refcheck=False)
        self.values[-len(block) :] = block
        self.line_runs.append(line_numbers)

    def _type_with(self, block: np.ndarray) -> type[np.number]:
        """The narrowest type that holds both the rows so far and `block`."""
        if block.dtype.kind == "f" and _needs_floats(block):
            return np.float64
        self._low, self._high = min(self._low, block.min()), max(self._high, block.max())
        for candidate in (np.uint8, np.int8, np.int16):
            limits = np.iinfo(candidate)
            if limits.min <= self._low and self._high <= limits.max:
                return candidate
        return np.float64
