"""Reading and showing text that came from users."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Sequence
from pathlib import Path

from .errors import InputError, TooLargeError
from .limits import MAX_BYTES, mebibytes

_GZIP = b"\x1f\x8b"
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def read_text(path: Path) -> str:
    """Read a file as editors save it: UTF-8 with or without a BOM, or UTF-16. It may be gzipped."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    return decoded(unzipped(data, str(path)), str(path))


def unzipped(data: bytes, name: str, limit: int = MAX_BYTES) -> bytes:
    """Data that is not gzipped is returned as it is. `name` is for messages."""
    if not data.startswith(_GZIP):
        return data
    try:
        data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(limit + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{name}: cannot be read as gzip: {error}") from None
    if len(data) > limit:
        raise TooLargeError(f"{name} is over the limit of {mebibytes(limit)} once decompressed")
    return data


def decoded(data: bytes, name: str) -> str:
    encoding = _encoding(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data[: error.start].count(b"\n") + 1
        raise InputError(f"{name}: line {line} is not valid text; save the file as UTF-8") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _encoding(data: bytes) -> str:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if b"\0" in data[:2]:
        return "utf-16-be" if data[0] == 0 else "utf-16-le"
    return "utf-8-sig"


def printable(text: str) -> str:
    """Without the control characters by which text could drive a terminal."""
    return _CONTROL.sub("\ufffd", text)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def either(choices: Sequence[str]) -> str:
    return " or ".join(filter(None, [", ".join(choices[:-1]), choices[-1]]))


def quantity(value: float, unit: str) -> str:
    """Scaled for people: 4.2 us, not 4.2e-06 s."""
    if unit == "s" and value > 0:
        for name, size in (("s", 1.0), ("ms", 1e-3), ("us", 1e-6), ("ns", 1e-9)):
            if value >= size * 0.9995:
                return f"{value / size:.3g} {name}"
    return f"{value:.4g} {unit}".strip()


def percentage(text: str, setting: str) -> float:
    """As a fraction. The sign is required, since 5 could mean 5% or five times."""
    if not re.fullmatch(r"\d{1,6}(\.\d+)? ?%|0", text.strip()):
        raise InputError(f'{setting}: "{text}" is not a percentage; write one as 5%')
    return float(text.strip().rstrip("%")) / 100
