"""The text files that fill an FPGA's memories with bytes: Verilog's $readmemh, and Vivado's .coe."""

import re
from itertools import chain

import numpy as np

from .cells import quoted

_VERILOG_COMMENT = re.compile(r"//.*|(?s:/\*.*?(\*/|\Z))")
_BINARY_BYTES = re.compile(r"(?:\s*[01]{8})+\s*")
# A line that starts with a semicolon, or what follows one unless it is a statement or a value.
_COE_COMMENT = re.compile(r"(?m)^[ \t]*;.*|(?<=;)(?![ \t]*\w+\s*([=,;]|$)).*")
_COE_STATEMENT = re.compile(r"\w+\s*=[^;]*")
_COE_RADIX = re.compile(r"(?:memory_initialization_)?radix\s*=\s*(2|10|16)\s*;", re.IGNORECASE)
_COE_VECTOR = re.compile(r"(?:memory_initialization_vector|coefdata)\s*=([^;]*);?", re.IGNORECASE)


def read_readmemh(text: str) -> np.ndarray:
    code = _VERILOG_COMMENT.sub(
        lambda comment: " " + "\n" * comment[0].count("\n"), text
    )  # lines keep their numbers
    if _BINARY_BYTES.fullmatch(code):
        raise ValueError("its words look binary, as for $readmemb; write each byte as two hexadecimal digits")
    return _bytes(code, radix=16, first_line=1)


def read_coe(text: str) -> np.ndarray:
    code = _COE_COMMENT.sub("", text)
    radix, vector = _COE_RADIX.search(code), _COE_VECTOR.search(code)
    if not radix or not vector:
        raise ValueError(
            "it needs memory_initialization_radix=2, 10 or 16; and memory_initialization_vector="
        )
    rest = _COE_STATEMENT.sub("", code[vector.end() :])
    if re.search(r"\w", rest):
        line = code.count("\n", 0, vector.end()) + 1
        raise ValueError(f"line {line}: a semicolon ends the vector, but more values follow")
    return _bytes(vector[1], int(radix[1]), code.count("\n", 0, vector.start(1)) + 1)


def _bytes(code: str, radix: int, first_line: int) -> np.ndarray:
    """A row for each line if all are equally long, and otherwise one column."""
    rows: list[list[int]] = []
    count = 0
    for number, line in enumerate(code.split("\n"), first_line):
        try:
            row = _bytes_of_line(line, radix, address=count)
        except ValueError as error:
            raise ValueError(f"line {number}: {error}") from None
        if row:
            rows.append(row)
        count += len(row)
    if not rows:
        raise ValueError("it holds no values")
    width = len(rows[0]) if len(set(map(len, rows))) == 1 else 1
    return np.fromiter(chain.from_iterable(rows), np.int16).reshape(-1, width)


def _bytes_of_line(line: str, radix: int, address: int) -> list[int]:
    """`address` is that of the first. A word such as @1F gives an address, which must leave no gap."""
    row: list[int] = []
    for word in line.replace(",", " ").split():
        try:
            value = int(word.removeprefix("@"), radix)
        except ValueError:
            raise ValueError(f"{quoted(word)} is not a number in base {radix}") from None
        if word.startswith("@"):
            if value != address + len(row):
                raise ValueError(f"the address should be @{address + len(row):X}, not {word}")
        elif -128 <= value <= 255:
            row.append(value)
        else:
            raise ValueError(f"{quoted(word)} is wider than a byte; write one byte a word")
    return row
