"""Checks a case too large for a float64 reference: its inputs repeat one small tile, and so must its outputs."""

import math
from dataclasses import replace

from ...core.flag import Flag
from ...core.words import FlagKind
from ...kernels.device import Array, Conditions
from ...kernels.dtypes import FORMATS
from ...kernels.operations import Expected, Operands
from .. import checks
from ..case import AFFINES, Case, Pass
from ..checks import Tensor
from ..inputs import draw
from .adapter import Adapter
from .arrays.base import Arrays
from .attempt import CLEAN, POISONED, overrun_flag
from .examine import check_tensor, expectations
from .outcome import Outcome, Output

# Above this, the reference alone would take about a second.
_LARGE_ELEMENTS = 2**22
_TILE_ELEMENTS = 2**18
_CHUNK_ELEMENTS = 2**24


def is_large(case: Case) -> bool:
    return case.size > _LARGE_ELEMENTS


def tile_of(case: Case) -> tuple[Case, int]:
    """The tile as a case of its own, and how often it repeats along the first axis."""
    if not is_large(case):
        return case, 1
    leading = case.shape[0]
    most = max(_TILE_ELEMENTS // math.prod(case.shape[1:]), 1)
    period = max(size for size in range(1, min(most, leading) + 1) if leading % size == 0)
    return replace(case, shape=(period, *case.shape[1:])), leading // period


def upload(arrays: Arrays, case: Case) -> tuple[dict[str, Array], Operands]:
    """The case's inputs, contiguous, and the tile that they repeat."""
    outputs = len(case.operation.outputs)
    tensors = 2 * outputs if case.pass_ is Pass.FORWARD else 3 * outputs + 1
    needed = tensors * case.size * FORMATS[case.dtype].size * arrays.memory_factor
    if is_large(case) and needed > (free := arrays.free_bytes()):
        raise NotImplementedError(
            f"needs about {needed / 2**30:.0f} GiB of memory, more than is free ({free / 2**30:.0f} GiB)"
        )
    tile, times = tile_of(case)
    operands = draw(tile)
    inputs = {name: arrays.upload(values, case.dtype_of(name)) for name, values in operands.tensors.items()}
    repeated = {
        name: arrays.repeat(array, times) for name, array in inputs.items() if times > 1 and name not in AFFINES["all"]
    }
    return inputs | repeated, operands


def examine_tiled(adapter: Adapter, case: Case, tolerance: float) -> Outcome:
    outcome = _attempt(adapter, case, POISONED, tolerance)
    if not any(flag.kind is FlagKind.NAN for flag in outcome.flags):
        return outcome
    still = {flag.tensor for flag in _attempt(adapter, case, CLEAN, tolerance).flags if flag.kind is FlagKind.NAN}
    flags = [
        replace(flag, kind=FlagKind.UNINITIALIZED) if flag.kind is FlagKind.NAN and flag.tensor not in still else flag
        for flag in outcome.flags
    ]
    return replace(outcome, flags=flags)


def _attempt(adapter: Adapter, case: Case, conditions: Conditions, tolerance: float) -> Outcome:
    arrays = adapter.arrays
    with arrays.checking(conditions) as overruns:
        inputs, operands = upload(arrays, case)
        returned, backward = adapter.forward(case, inputs)
        returned = returned if case.pass_ is Pass.FORWARD else backward()
        arrays.wait(returned)
    flags, outputs = [overrun_flag(overrun, inputs | returned) for overrun in overruns], {}
    tile, times = tile_of(case)
    for name, expected in expectations(tile, operands).items():
        if expected is None or name not in returned:
            continue
        array, whole = returned[name], expected.value.ndim > 1
        shape = None if array is None else tuple(array.shape)
        wanted = case.shape if whole else expected.value.shape
        if array is None or shape != wanted:
            flags.append(
                Flag(
                    FlagKind.SHAPE,
                    name,
                    f"got {shape}, expected {wanted}",
                    got=str(shape),
                    expected=str(wanted),
                )
            )
            continue
        first = arrays.download(array[: len(expected.value)])
        flags += checks.check_form(name, first, first.values.shape, case.dtype_of(name))
        if whole:
            found, score = _check_tiles(arrays, case, name, array, expected, tolerance)
        else:
            found, score = check_tensor(case, name, first, _summed(expected, times), tolerance)
        flags += found
        outputs[name] = Output(score, checks.digest(first.values) if whole else None)
    return Outcome(checks.first_of_each(flags), outputs)


def _summed(expected: Expected, times: int) -> Expected:
    """A parameter's gradient over all the tiles. Their rounding errors are alike, so they add up."""
    arithmetic = expected.arithmetic * times * math.sqrt(times)
    return replace(expected, value=expected.value * times, stored=expected.stored * times, arithmetic=arithmetic)


def _check_tiles(
    arrays: Arrays, case: Case, name: str, array: Array, expected: Expected, tolerance: float
) -> tuple[list[Flag], float | None]:
    period = len(expected.value)
    step = period * max(_CHUNK_ELEMENTS // expected.value.size, 1)
    merged: dict[FlagKind, Flag] = {}
    scores: list[float | None] = []
    previous, found = b"", list[Flag]()
    for start in range(0, case.shape[0], step):
        chunk = arrays.download(array[start : start + step])
        for row in range(0, len(chunk.values), period):
            values = chunk.values[row : row + period]
            if (content := values.tobytes()) != previous:
                previous = content
                found, score = check_tensor(case, name, Tensor(values, chunk.dtype), expected, tolerance)
                scores.append(score)
            for flag in found:
                index = flag.index and (flag.index[0] + start + row, *flag.index[1:])
                first = merged.get(flag.kind, replace(flag, count=0, index=index))
                merged[flag.kind] = replace(first, count=(first.count or 0) + (flag.count or 0))
    flags = [
        replace(flag, detail=checks.describe(flag.count or 0, case.size, flag.index, flag.got, flag.expected))
        if flag.index
        else flag
        for flag in merged.values()
    ]
    return flags, None if None in scores else max(score or 0.0 for score in scores)
