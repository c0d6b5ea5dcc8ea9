"""How large an upload can be. run.py has the limits on a document's fields."""

from .errors import TooLargeError

# After decompression too. 50,000 results of 100 samples take about 100 MiB.
MAX_BYTES = 128 << 20
MAX_RESULTS = 200_000
MAX_SAMPLES = 100_000
# Parsed JSON takes up to forty times its size, so these bound a server's memory. Both are counted before parsing.
MAX_CONTAINERS = 4_000_000
MAX_VALUES = 16_000_000


def require_parsable(data: bytes, name: str) -> None:
    if len(data) > MAX_CONTAINERS and (
        data.count(b"{") + data.count(b"[") > MAX_CONTAINERS or data.count(b",") > MAX_VALUES
    ):
        raise TooLargeError(
            f"{name} has over {MAX_CONTAINERS:,} objects and lists, or over {MAX_VALUES:,} values;"
            " send the results as several runs"
        )


def mebibytes(count: int) -> str:
    return f"{count >> 20} MiB"
