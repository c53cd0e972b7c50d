"""How named fields are packed into 32-bit words."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple


class Field(NamedTuple):
    """A named run of bits in one word of a record."""

    name: str
    word: int
    low: int  # its lowest bit
    width: int

    @property
    def limit(self) -> int:
        """The largest value that it holds."""
        return (1 << self.width) - 1


@dataclass(frozen=True)
class Record:
    """A format of packed fields. `words` has a dict for each word, from name to width, lowest bits first."""

    name: str
    words: tuple[dict[str, int], ...] = field(kw_only=True, compare=False)

    def fields(self) -> Iterator[Field]:
        for index, word in enumerate(self.words):
            low = 0
            for name, width in word.items():
                yield Field(name, index, low, width)
                low += width

    def pack(self, **values: int) -> list[int]:
        """The words' values. A field that is left out is zero."""
        words = [0] * len(self.words)
        for name, value in values.items():
            _, index, low, width = self._fields[name]
            if not 0 <= value < 1 << width:
                raise ValueError(f"{self.name}: {name}={value} does not fit {width} bits")
            words[index] |= int(value) << low
        return words

    def limit(self, name: str) -> int:
        """The largest value that a field holds."""
        return self._fields[name].limit

    @cached_property
    def _fields(self) -> dict[str, Field]:
        return {each.name: each for each in self.fields()}


@dataclass(frozen=True)
class JobFormat(Record):
    """An opcode with its arguments."""

    opcode: int

    def job(self, **values: int) -> "Job":
        return Job(self, self.pack(**values))


class Job(NamedTuple):
    """One job's arguments, packed."""

    format: JobFormat
    words: list[int]
