"""The CSV of Triton's perf_report: the x columns, then a column for each provider, with nothing to mark where."""

import re
from pathlib import PurePath

from ..numerals import is_number
from ..table import Table
from ..units import split_heading
from . import cells
from .part import Figure, Part, result
from .source import Source, at_most


def detects(source: Source) -> bool:
    """Any other table with a number in it."""
    header = source.header
    if not header:
        return False
    below = source.text.split("\n", header.line + 5)[header.line : header.line + 5]
    return any(is_number(cell.strip(' "')) for line in below for cell in line.split(header.delimiter, 1000)[:1000])


def read(source: Source) -> list[Part]:
    table = source.table(source.header)
    keys, providers = _columns(source, table)
    at_most(len(table.rows) * len(providers))
    headings = table.header.cells
    split = [split_heading(headings[at]) for at in providers]
    scales = [source.scale(headings[at], unit, name) for at, (name, unit) in zip(providers, split, strict=True)]
    name, results = _name(source), []
    for row, values in zip(table.rows, cells.numbers(table, providers), strict=True):
        source.where = f"line {row.line}"
        params = cells.params(table, row, [(at, headings[at]) for at in keys])
        if not params:
            raise ValueError(f"{headings[keys[0]]}: is empty")
        for (provider, _), (unit, better), value in zip(split, scales, values, strict=True):
            if value is None:
                results.append(result(name, target=provider, params=params, skipped="no value"))
            else:
                results.append(result(name, {unit.metric: Figure(value, unit, better)}, target=provider, params=params))
    _note_rounding(source, table, providers)
    return [Part(results)]


def _columns(source: Source, table: Table) -> tuple[list[int], list[int]]:
    """The x columns and the providers. Where each provider has its unit in brackets, the rest are x columns."""
    every, headings = cells.named_columns(table), table.header.cells
    keys, providers = source.columns(table, "keys"), source.columns(table, "values")
    if not keys and not providers:
        providers = [at for at in every if all(split_heading(headings[at]))] or (every[1:] if len(every) == 2 else [])
        # A column with no unit that follows a provider could be either.
        if providers != every[-len(providers) :] and providers != every[: len(providers)]:
            providers = []
        keys = [at for at in every if at not in providers]
    else:
        keys = keys or [at for at in every if at not in providers]
        providers = providers or [at for at in every if at not in keys]
    if not keys or not providers:
        whole = [at for at in every[:-1] if all(not re.search(r"\d[.,]0*[1-9]", row.cells[at]) for row in table.rows)]
        example = ",".join(headings[at] for at in whole or every[:1])[:200]
        raise ValueError(
            f"the file does not say which columns are parameters and which are measured;"
            f" list the parameters: perhaps {source.advice(keys=example if ' ' not in example else repr(example))}"
        )
    return keys, providers


def _name(source: Source) -> str:
    name = source.options.name or re.sub(r"(\.(csv|tsv|txt))?(\.gz)?$", "", PurePath(source.name).name, flags=re.I)
    if not name:
        raise ValueError(f"a Triton file's benchmark is named only by the file's name; {source.advice(name='NAME')}")
    return name


def _note_rounding(source: Source, table: Table, providers: list[int]) -> None:
    """Triton writes a fixed number of decimals, which can leave a short time with too few digits to compare."""
    for row in table.rows:
        for text in (row.cells[at] for at in providers):
            if re.fullmatch(r"0[.,]0{4,}\d{0,2}", text):
                source.notes.append(
                    f"line {row.line}: {text} has too few digits to show a small change;"
                    " report a smaller unit, or raise save_precision"
                )
                return
