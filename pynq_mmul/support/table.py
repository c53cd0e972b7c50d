"""Tables for reports: Markdown, which also reads well in a terminal."""

from dataclasses import dataclass, field


@dataclass
class Table:
    title: str  # names the device, and says "simulated" where it was
    columns: list[str]
    rows: list[list[str]] = field(default_factory=list)
    note: str = ""

    def add(self, *cells: object) -> None:
        self.rows.append([str(cell) for cell in cells])

    def __str__(self) -> str:
        widths = [max(map(len, column)) for column in zip(self.columns, *self.rows, strict=True)]
        lines = [
            "| " + " | ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)) + " |"
            for row in [self.columns, ["-" * width for width in widths], *self.rows]
        ]
        return "\n\n".join(filter(None, [self.title, "\n".join(lines), self.note]))

    def _repr_markdown_(self) -> str:
        return str(self)
