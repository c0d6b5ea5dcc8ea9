"""How large an upload can be. run.py has the limits on a document's fields."""

# After decompression too. 50,000 results of 100 samples take about 100 MiB.
MAX_BYTES = 128 << 20
MAX_RESULTS = 200_000
MAX_SAMPLES = 100_000


def mebibytes(count: int) -> str:
    return f"{count >> 20} MiB"
