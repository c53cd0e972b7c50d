"""Reads the names of a classifier's classes, in the forms in which they are published."""

import ast
import csv
import itertools
import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

_NUMBERED = [
    re.compile(r'"?(?P<number>\d+)"?\s*[\s:,;]\s*(?P<name>.+)'),  # `7 hen`, `7: hen` or `7,hen`
    re.compile(r'(?P<name>.+?)\s*[\t:,;]\s*"?(?P<number>\d+)"?'),  # `hen,7`, but not `class 7`
]
_LITERAL = re.compile(r"""[\[{]\s*[\["'\d]""")  # how JSON or Python starts a list or dict of names
_SYNSET = re.compile(r"^n\d{8}[\s,;:]+")  # WordNet's key, with which ImageNet's lists begin a line


def read_labels(path: str | os.PathLike[str]) -> list[str]:
    """One name a line, with or without its number, or else a JSON or Python list or dict."""
    try:
        text = Path(path).read_text(encoding="utf-8-sig").strip()
        labels = _from_literal(text) if _LITERAL.match(text) else _from_lines(text)
        if not labels:
            raise ValueError("it holds no labels")
    except UnicodeDecodeError:
        raise ValueError(f"{os.fspath(path)}: not UTF-8 text; save it as UTF-8") from None
    except ValueError as error:
        raise ValueError(f"{os.fspath(path)}: {error}") from None
    return [_SYNSET.sub("", label) for label in labels]


def _from_lines(text: str) -> list[str]:
    lines = [line for raw in text.splitlines() if (line := raw.strip().strip(",;").strip())]
    if len(lines) == 1:
        return [name.strip() for name in next(csv.reader(lines, skipinitialspace=True))]
    lines = [line for line in lines if not line.startswith("# ")]
    for body, pattern in itertools.product([lines, lines[1:]], _NUMBERED):  # numbered lines may have a header
        matches = [match for line in body if (match := pattern.fullmatch(line))]
        numbered = [(int(match["number"]), _unquoted(match["name"])) for match in matches]
        if len(matches) == len(body) > 1 and min(numbered)[0] <= 1:
            return _in_order(numbered)
    return list(map(_unquoted, lines))


def _from_literal(text: str) -> list[str]:
    is_python = re.match(r"\[\s*'|\{\s*['\d]", text)  # JSON has no such quotes or keys
    try:
        value = ast.literal_eval(text) if is_python else json.loads(text)
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        raise ValueError("it starts as JSON does, but is not a whole list or dict") from None
    if isinstance(value, dict):
        value = value.get("id2label", value)
    if isinstance(value, list):
        return list(map(_name, value))
    if isinstance(value, dict) and all(str(key).isdecimal() for key in value):
        return _in_order([(int(key), _name(name)) for key, name in value.items()])
    if isinstance(value, dict) and all(isinstance(number, int) for number in value.values()):
        return _in_order([(number, _name(name)) for name, number in value.items()])
    raise ValueError("it must be a list of names, or a dict between the classes' numbers and their names")


def _name(entry: Any) -> str:
    """Keras gives each class as a pair of its key and its name."""
    name = entry[-1] if isinstance(entry, list) and entry else entry
    if not isinstance(name, str | int):
        raise ValueError(f"{str(entry)[:40]} is not the name of a class")
    return str(name)


def _in_order(numbered: Sequence[tuple[int, str]]) -> list[str]:
    ordered = sorted(numbered)
    first = 1 if ordered and ordered[0][0] else 0
    for expected, (number, _) in enumerate(ordered, first):
        if number != expected:
            problem = f"{number} comes twice" if number < expected else f"{expected} is missing"
            raise ValueError(f"its labels are numbered, but {problem}")
    return [name for _, name in ordered]


def _unquoted(name: str) -> str:
    quoted = len(name) > 1 and name[0] == name[-1] and name[0] in "\"'"
    return name[1:-1].replace('""', '"') if quoted else name
