"""NVRTC's C interface.

CuPy wraps it too, but takes a second to import, and drops the last byte of a cubin as if it ended a string.
"""

import ctypes
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p
from functools import cache
from pathlib import Path

from ..core.errors import UnavailableError

INSTALL_HINT = 'install normwatch with its "cuda12" or "cuda13" extra, to match the driver'


@cache
def location() -> Path:
    try:
        from cuda.pathfinder import load_nvidia_dynamic_lib

        return Path(load_nvidia_dynamic_lib("nvrtc").abs_path).resolve()
    except (ImportError, RuntimeError, OSError):
        raise UnavailableError(f"CuPy or NVRTC is not installed; {INSTALL_HINT}") from None


def version() -> tuple[int, int]:
    major, minor = c_int(), c_int()
    _call("Version", byref(major), byref(minor))
    return major.value, minor.value


class Program:
    def __init__(self, handle: c_void_p) -> None:
        self._handle = handle

    def instantiate(self, expression: str) -> None:
        _call("AddNameExpression", self._handle, expression.encode())

    def compile(self, options: Sequence[str]) -> bool:
        """If it fails, the log says why."""
        listed = (c_char_p * len(options))(*(option.encode(errors="surrogateescape") for option in options))
        return not _library().nvrtcCompileProgram(self._handle, len(options), listed)

    def symbol_of(self, expression: str) -> str:
        symbol = c_char_p()
        _call("GetLoweredName", self._handle, expression.encode(), byref(symbol))
        return (symbol.value or b"").decode()

    def output(self, kind: str) -> bytes:
        """`kind` is CUBIN, PTX or ProgramLog."""
        size = c_size_t()
        _call(f"Get{kind}Size", self._handle, byref(size))
        buffer = ctypes.create_string_buffer(size.value)
        _call(f"Get{kind}", self._handle, buffer)
        return buffer.raw

    def text(self, kind: str) -> str:
        return self.output(kind).rstrip(b"\0").decode(errors="replace")


@contextmanager
def program(code: str, name: str) -> Iterator[Program]:
    handle = c_void_p()
    _call("CreateProgram", byref(handle), code.encode(errors="replace"), name.encode(), 0, None, None)
    try:
        yield Program(handle)
    finally:
        _call("DestroyProgram", byref(handle))


@cache
def _library() -> ctypes.CDLL:
    library = ctypes.CDLL(str(location()))
    library.nvrtcGetErrorString.restype = c_char_p
    return library


def _call(function: str, *arguments: object) -> None:
    if status := getattr(_library(), f"nvrtc{function}")(*arguments):
        raise UnavailableError(f"nvrtc{function} failed: {_library().nvrtcGetErrorString(status).decode()}")
