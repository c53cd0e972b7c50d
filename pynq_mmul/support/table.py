"""Tables for reports: Markdown, which also reads well in a terminal."""

from dataclasses import dataclass, field


@dataclass
class Table:
    """Rows of text under a title, with a note below. It prints as Markdown, and shows so in a notebook."""

    title: str  # names the device, and says "simulated" where it was
    columns: list[str]
    rows: list[list[str]] = field(default_factory=list)
    note: str = ""

    def add(self, *cells: object) -> None:
        self.rows.append([str(cell) for cell in cells])

    def __str__(self) -> str:
        widths = [max(map(len, column)) for column in zip(self.columns, *self.rows, strict=True)]

        def line(row: list[str]) -> str:
            cells = [cell.ljust(width) for cell, width in zip(row, widths, strict=True)]
            return f"| {' | '.join(cells)} |"

        rule = ["-" * width for width in widths]
        body = "\n".join(map(line, [self.columns, rule, *self.rows]))
        return "\n\n".join(part for part in (self.title, body, self.note) if part)

    def _repr_markdown_(self) -> str:
        return str(self)
