"""github-action-benchmark's custom JSON: a list of names, units and values, with no direction."""

from ..units import unit_of
from .part import Figure, Foreign, Part, Value, result
from .source import Source, at_most


class _Entry(Foreign):
    name: str
    value: Value
    unit: str | None = None
    range: str | None = None


def detects(source: Source) -> bool:
    return source.is_json and isinstance(source.json, list)


def read(source: Source) -> list[Part]:
    if not isinstance(source.json, list):
        raise ValueError("must be a list of objects with a name, a unit and a value")
    at_most(len(source.json))
    results = []
    for entry in source.each(_Entry, source.json, ""):
        stated = (entry.unit or "").strip()
        unit, better = source.scale(entry.name[:200], unit_of(stated) if stated else None, stated)
        figure = Figure(entry.value, unit, better, conditions={"range": entry.range[:200]} if entry.range else {})
        # One name can come in several units, as with Go's ns/op, B/op and allocs/op.
        results.append(result(entry.name, {"latency" if unit.name == "s" else unit.name: figure}))
    return [Part(results)]
