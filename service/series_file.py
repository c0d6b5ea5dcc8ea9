"""Reads a CSV file with the columns series, position and value, as spreadsheets and people save it."""

import csv
import io
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..core.errors import InputError
from ..core.text import read_text
from .packing import Rows

_COLUMNS = ("series", "position", "value")
_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 50
_MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_COULD_BE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_MAX_CELLS = 200_000_000


@dataclass(frozen=True)
class SeriesTable:
    names: list[str]
    positions: list[int]
    # Series x positions, with NaN for a gap. Repeated measurements give their median.
    values: Rows


@dataclass(frozen=True)
class _Row:
    line: int
    series: str
    position: str
    value: str


def read(path: Path) -> SeriesTable:
    try:
        return _table(list(_rows(read_text(path))))
    except (ValueError, csv.Error) as error:
        raise InputError(f"{path}: {error}") from None


def _rows(text: str) -> Iterator[_Row]:
    lines = text.split("\n")
    start, delimiter, header = _header(lines)
    columns = [header.index(name) for name in _COLUMNS]
    reader = csv.reader(io.StringIO("\n".join(lines[start + 1 :])), delimiter=delimiter, skipinitialspace=True)
    for raw in reader:
        line, cells = start + 1 + reader.line_num, [cell.strip() for cell in raw]
        if (
            not any(cells)
            or [cell.lower() for cell in cells] == header
            or (cells[0].startswith("#") and not any(cells[1:]))
        ):
            continue
        if len(cells) <= max(columns[:2]) or any(cells[len(header) :]):
            raise ValueError(
                f"line {line} has {len(cells)} fields and the header {len(header)};"
                f" quote a field that holds a {delimiter!r}"
            )
        cells += [""] * len(header)
        yield _Row(line, *(cells[column] for column in columns))


def _header(lines: list[str]) -> tuple[int, str, list[str]]:
    for number, line in enumerate(lines[:_HEADER_WITHIN]):
        for delimiter in _DELIMITERS:
            cells = [
                cell.strip().lower()
                for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            ]
            if set(_COLUMNS) <= set(cells):
                if repeated := [name for name in _COLUMNS if cells.count(name) > 1]:
                    raise ValueError(f'line {number + 1} has two columns named "{repeated[0]}"')
                return number, delimiter, cells
    raise ValueError("no header row names the columns series, position and value")


def _table(rows: list[_Row]) -> SeriesTable:
    measured = [row for row in rows if row.value.lower() not in _MISSING]
    if not measured:
        raise ValueError("there is no row with a value")
    decimal_comma = _uses_decimal_commas(measured)
    cells: dict[tuple[str, int], list[float]] = defaultdict(list)
    spellings: dict[str, str] = {}
    for row in measured:
        # Names that look the same are the same.
        name = spellings.setdefault(" ".join(unicodedata.normalize("NFC", row.series).split()), row.series)
        if not name:
            raise ValueError(f"line {row.line}: the series has no name")
        if not re.fullmatch(r"[+-]?\d{1,18}([.,]0{1,2}|[.,]0{4,})?", row.position):
            raise ValueError(f'line {row.line}: the position "{row.position}" is not a whole number')
        cells[name, int(re.split("[.,]", row.position)[0])].append(_number(row, decimal_comma))
    names, positions = (sorted({key[part] for key in cells}) for part in (0, 1))
    if len(names) * len(positions) > _MAX_CELLS:
        raise ValueError(
            f"{len(names):,} series by {len(positions):,} positions is too many; a position must stand for one commit"
        )
    row_of, column_of = ({key: at for at, key in enumerate(keys)} for keys in (names, positions))
    values = np.full((len(names), len(positions)), np.nan)
    for (name, position), found in cells.items():
        values[row_of[name], column_of[position]] = found[0] if len(found) == 1 else np.median(found)
    return SeriesTable([str(name) for name in names], [int(position) for position in positions], values)


def _uses_decimal_commas(rows: list[_Row]) -> bool:
    with_comma = [row for row in rows if "," in row.value]
    if with_comma and all(_COULD_BE_THOUSANDS.fullmatch(row.value) for row in with_comma):
        row = with_comma[0]
        raise ValueError(
            f'line {row.line}: the comma in "{row.value}" could mark decimals or thousands; write numbers as 1234.5'
        )
    with_point = [row for row in rows if "." in row.value]
    if with_point and all(re.fullmatch(r"[1-9]\.\d{3}", row.value) for row in with_point):
        hundreds = {row.series for row in rows if re.fullmatch(r"\d{3}", row.value)}
        for row in (row for row in with_point if row.series in hundreds):
            raise ValueError(f'line {row.line}: the point in "{row.value}" seems to mark thousands; leave it out')
    return bool(with_comma)


def _number(row: _Row, decimal_comma: bool) -> float:
    text = row.value.replace("\N{MINUS SIGN}", "-")
    plain = text.replace(",", ".")
    if not _NUMBER.fullmatch(plain) or not abs(float(plain)) < 1e100:
        raise ValueError(
            f'line {row.line}: the value "{row.value[:80]}" is not a plain number; write it as 1234.5, with no unit'
        )
    if decimal_comma and "." in text:
        raise ValueError(f'line {row.line}: "{row.value}" has a point, where other values have a decimal comma')
    return float(plain)
