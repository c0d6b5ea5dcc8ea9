"""How large an upload can be. run.py has the limits on a document's fields."""

from contextlib import suppress
from typing import Any

from pydantic_core import from_json

from .errors import TooLargeError

# After decompression too. 50,000 results of 100 samples take about 100 MiB.
MAX_BYTES = 128 << 20
MAX_RESULTS = 200_000
MAX_SAMPLES = 100_000
# Parsed JSON takes up to forty times its size, so these bound a server's memory. Both are counted before parsing.
MAX_CONTAINERS = 4_000_000
MAX_VALUES = 16_000_000
# Validation stops at a list's first bad item, but collects an error for each bad key: a million took gigabytes.
MAX_KEYS = 20_000


def require_parsable(data: bytes, name: str) -> None:
    if len(data) > MAX_CONTAINERS and (
        data.count(b"{") + data.count(b"[") > MAX_CONTAINERS or data.count(b",") > MAX_VALUES
    ):
        raise TooLargeError(
            f"{name} has over {MAX_CONTAINERS:,} objects and lists, or over {MAX_VALUES:,} values;"
            " send the results as several runs"
        )
    if data.count(b":") > MAX_KEYS:
        with suppress(ValueError):  # validation says what is wrong with the JSON
            if problem := excess(from_json(data)):
                raise TooLargeError(f"{name} {problem}")


def excess(content: Any, path: str = "") -> str | None:
    """What is too large to validate in an object. Its keys include those of the objects in it, but not of lists."""
    objects, keys = [(path, content)] if type(content) is dict else [], 0
    for place, each in objects:
        if (keys := keys + len(each)) > MAX_KEYS:
            return f"is over the limit of {MAX_KEYS:,} keys at {place[1:300] or 'its top level'}"
        for key, value in each.items():
            if type(value) is dict:
                objects.append((f"{place}.{key[:80]}", value))
            elif type(value) is list and value and type(value[0]) is dict:
                for at, item in enumerate(value[:MAX_RESULTS]):
                    if problem := excess(item, f"{place}.{key[:80]}[{at}]"):
                        return problem
    return None


def mebibytes(count: int) -> str:
    return f"{count >> 20} MiB"
