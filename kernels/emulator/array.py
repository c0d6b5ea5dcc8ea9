"""Arrays in the emulator's fenced memory."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .runtime import library


@dataclass(frozen=True)
class Pointer:
    ptr: int


class EmulatedArray(np.ndarray[Any, Any]):
    """A NumPy array with the two extras that adapters use of a CuPy one."""

    @property
    def data(self) -> Pointer:  # type: ignore[override]
        """As in CuPy, an empty array's pointer is null."""
        return Pointer(self.ctypes.data if self.size else 0)

    def get(self) -> NDArray[Any]:
        return np.array(self)


class _Fenced:
    """Owns one allocation, for as long as any array refers to it."""

    def __init__(self, size: int, fill: int, at_start: bool) -> None:
        self._release = library().nw_release
        self._address = library().nw_allocate(size, fill, at_start)
        if not self._address:
            raise MemoryError(f"the emulator cannot allocate {size:,} bytes")
        self.__array_interface__ = {
            "shape": (size,),
            "typestr": "|u1",
            "data": (self._address, False),
            "version": 3,
        }

    def __del__(self) -> None:
        if self._address:
            self._release(self._address)


def allocate(shape: tuple[int, ...], dtype: DTypeLike, fill: int, at_start: bool) -> EmulatedArray:
    if min(shape, default=0) < 0:
        raise ValueError("negative dimensions are not allowed")
    size = math.prod(shape) * np.dtype(dtype).itemsize
    flat = np.asarray(_Fenced(size, fill, at_start)).view(dtype) if size else np.empty(0, dtype)
    return flat.reshape(shape).view(EmulatedArray)
