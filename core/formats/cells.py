"""What the readers of CSV formats share."""

from collections.abc import Iterable, Sequence

from ..case import Param
from ..numerals import Cell, is_missing, read_key, read_numbers
from ..table import Row, Table

_INFINITE = ("inf", "+inf", "-inf", "infinity", "-infinity")


def numbers(table: Table, columns: Sequence[int]) -> list[list[float | None]]:
    """For each row, those in the columns. None stands for a missing one."""
    cells = [[Cell(row.line, row.cells[column]) for column in columns] for row in table.rows]
    given = [cell for row in cells for cell in row if not is_missing(cell.text) and cell.text.lower() not in _INFINITE]
    found = iter(read_numbers(given, table.header.delimiter))

    def number(text: str) -> float | None:
        return None if is_missing(text) else float(text) if text.lower() in _INFINITE else next(found)

    return [[number(cell.text) for cell in row] for row in cells]


def params(table: Table, row: Row, columns: Iterable[tuple[int, str]]) -> dict[str, Param]:
    """`columns` has each parameter's place and name. A row with an empty cell does not have that parameter."""
    return {name: read_key(row.cells[at], table.header.delimiter) for at, name in columns if row.cells[at]}


def named_columns(table: Table) -> list[int]:
    """A first column with no heading is the index that pandas writes."""
    headings = table.header.cells
    for at, heading in enumerate(headings):
        if heading and headings.index(heading) != at:
            raise ValueError(f'line {table.header.line} has two columns named "{heading}"')
        if at and not heading and any(row.cells[at] for row in table.rows):
            raise ValueError(f"line {table.header.line}: column {at + 1} has values and no heading")
    return [at for at, heading in enumerate(headings) if heading]
