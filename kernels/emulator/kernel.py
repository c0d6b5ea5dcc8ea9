"""One compiled kernel, launched under the same rules as on a GPU."""

import ctypes
import math
from collections.abc import Sequence
from ctypes import c_int, c_void_p
from typing import TYPE_CHECKING, Any

import numpy as np

from ...core.errors import BuildError
from .. import signature
from ..device import DEFAULT_SHARED_BYTES, KernelFault, Overrun, Source, StrayAccess
from . import compiler, rewrite
from .runtime import Launch, Outcome, Report, library

if TYPE_CHECKING:
    from .device import Emulator

_MAX_THREADS = 1024
_MAX_BLOCK = (1024, 1024, 64)
_MAX_GRID = (2**31 - 1, 65_535, 65_535)
# A kernel's parameters fill at most 4 KB, and each is described by two ints.
_DESCRIPTION_INTS = 2 * 4096 + 1


class EmulatedKernel:
    def __init__(self, emulator: "Emulator", source: Source, name: str) -> None:
        path = compiler.kernel_library(source, name)
        text = compiler.preprocessed(source)
        if name not in source.name_expressions and 'extern "C"' not in text.partition('"kernel.cu"')[2]:
            raise BuildError(f'no kernel "{name}"; declare it extern "C", or list it in name_expressions')
        library()
        self._module = ctypes.CDLL(str(path))
        self._module.nw_static_shared.restype = c_void_p
        described = (c_int * _DESCRIPTION_INTS)()
        self._module.nw_parameters(described)
        pairs = list(described)[: list(described).index(0)]
        self.parameters = [signature.Slot(chr(kind), size) for kind, size in zip(pairs[::2], pairs[1::2], strict=True)]
        self._names = rewrite.parameter_names(text, name)
        self._emulator, self._name = emulator, name
        self.max_dynamic_shared_size_bytes = DEFAULT_SHARED_BYTES

    def __call__(self, grid: Sequence[int], block: Sequence[int], args: Sequence[Any], shared_mem: int = 0) -> None:
        holds = self._emulator.holds
        signature.check(self._name, self.parameters, [signature.slot_of(arg, holds) for arg in args])
        grid, block = _dimensions("grid", grid, _MAX_GRID), _dimensions("block", block, _MAX_BLOCK)
        self._check_resources(math.prod(block), shared_mem)

        values = [signature.by_value(0 if arg is None else arg.data.ptr if holds(arg) else arg) for arg in args]
        slots = zip(values, self.parameters, strict=True)
        pointers = [value.item() for value, slot in slots if slot.kind == signature.POINTER]
        launch = Launch(
            kernel=ctypes.cast(self._module.nw_call, c_void_p),
            arguments=(c_void_p * len(values))(*(value.ctypes.data for value in values)),
            static_shared=self._module.nw_static_shared(),
            grid=grid,
            block=block,
            shared_bytes=int(shared_mem),
            reversed=self._emulator.conditions.mirrored,
        )
        report = Report()
        outcome = library().nw_launch(launch, (c_void_p * len(pointers))(*pointers), len(pointers), report)
        self._emulator.kernel_seconds += report.seconds
        if outcome == Outcome.TRAPPED:
            raise KernelFault(f"{self._name}: {report.text.decode()}")
        if report.faults:
            overrun = self._overrun(report, args)
            if outcome == Outcome.STRAY_ACCESS or self._emulator.overruns is None:
                raise StrayAccess(overrun.detail)
            self._emulator.overruns.append(overrun)

    def _check_resources(self, threads: int, shared_bytes: int) -> None:
        if threads > _MAX_THREADS:
            raise RuntimeError(f"invalid launch of {self._name}: {threads} threads in a block; the limit is 1024")
        limit = min(self.max_dynamic_shared_size_bytes, self._emulator.limits.shared_bytes)
        if not 0 <= shared_bytes <= limit:
            raise RuntimeError(
                f"invalid launch of {self._name}: {shared_bytes} bytes of shared memory; the limit is {limit}"
                " (see max_dynamic_shared_size_bytes)"
            )

    def _overrun(self, report: Report, args: Sequence[Any]) -> Overrun:
        access, _, place = report.text.decode().partition(", ")
        for position, array in enumerate(args):
            if self._emulator.holds(array) and report.buffer and _allocation_of(array) == report.buffer:
                name = self._names[position] if len(self._names) == len(args) else f"argument {position + 1}"
                element = (report.buffer + report.offset - array.data.ptr) // array.itemsize
                size = f"{array.size} element" + "s" * (array.size != 1)
                detail = f"{self._name}: {access} of {name}[{element}], which has {size}"
                return Overrun(f"{detail}, {place}".rstrip(", "), array, name, element, report.faults)
        return Overrun(f"{self._name}: {report.text.decode()}", count=report.faults)


def _allocation_of(array: "np.ndarray[Any, Any]") -> int:
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array.ctypes.data


def _dimensions(what: str, sizes: Sequence[int], limits: tuple[int, ...]) -> tuple[int, ...]:
    if not isinstance(sizes, tuple | list) or not 1 <= len(sizes) <= 3:
        raise TypeError(f"the {what} must be a tuple of one to three sizes")
    # CuPy raises a size of 0 to 1, so a launch for no rows still runs one block.
    padded = tuple(int(size) or 1 for size in (*sizes, 1, 1)[:3])
    if any(not 0 < size <= limit for size, limit in zip(padded, limits, strict=True)):
        raise RuntimeError(f"invalid launch: the {what} is {padded}; the limit is {limits}")
    return padded
