"""The emulated device."""

import operator
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .. import host
from ..device import POISON, Array, Conditions, Limits, Overrun, Shape, Source
from . import compiler, gaps
from .array import EmulatedArray, allocate
from .kernel import EmulatedKernel
from .runtime import library


class Emulator:
    backend = "emulated"
    architecture = gaps.ARCHITECTURE
    # Few multiprocessors, so that persistent kernels loop even on small inputs; an A100's shared memory.
    limits = Limits(multiprocessors=2, shared_bytes=163 * 1024)

    def __init__(self) -> None:
        library()
        self.name = host.cpu_name()
        self.conditions = Conditions(POISON)
        # Outside `checking` this is None, and an overrun raises.
        self.overruns: list[Overrun] | None = None
        # The processor time of all launches so far, without the host code around them.
        self.kernel_seconds = 0.0

    def versions(self) -> dict[str, str]:
        return {"compiler": compiler.version()}

    def free_bytes(self) -> int:
        return host.free_bytes()

    def load(self, source: Source, name: str) -> EmulatedKernel:
        return EmulatedKernel(self, source, name)

    def empty(self, shape: Shape, dtype: DTypeLike) -> Array:
        return self._filled(shape, dtype, self.conditions.fresh_byte)

    def zeros(self, shape: Shape, dtype: DTypeLike) -> Array:
        return self._filled(shape, dtype, 0)

    def copy(self, array: Array) -> Array:
        result = self.empty(array.shape, array.dtype)
        result[...] = array
        return result

    def download(self, array: Array) -> NDArray[Any]:
        return np.array(array)

    def holds(self, array: object) -> bool:
        return isinstance(array, EmulatedArray)

    def view(self, flat: Array, shape: tuple[int, ...], strides: tuple[int, ...], offset: int) -> Array:
        if 0 in shape:
            return self.empty(shape, flat.dtype)
        steps = tuple(stride * flat.itemsize for stride in strides)
        return EmulatedArray(shape, flat.dtype, flat.view(np.uint8), offset * flat.itemsize, steps)

    @contextmanager
    def checking(self, conditions: Conditions) -> Iterator[list[Overrun]]:
        self.conditions, self.overruns = conditions, []
        try:
            yield self.overruns
        finally:
            self.conditions, self.overruns = Conditions(POISON), None

    def synchronize(self) -> None:
        """A launch has finished by the time it returns."""

    def _filled(self, shape: Shape, dtype: DTypeLike, byte: int) -> Array:
        sizes = tuple(map(operator.index, shape if isinstance(shape, Iterable) else (shape,)))
        return allocate(sizes, dtype, byte, self.conditions.mirrored)
