"""What a GPU's latency is set against: the bytes that the case must move, and how fast the device copies."""

import statistics
from functools import cache

import numpy as np

from ...core.bandwidth import BYTES_MOVED, COPY_RATE
from ...core.words import DType
from ...kernels.dtypes import FORMATS
from ..case import Case, Pass
from . import clocks
from .arrays.base import Arrays

# Several times any L2 cache, so that the copy runs at the speed of the memory.
_COPY_BYTES = 2**28
_COPIES = 7


def conditions(arrays: Arrays, case: Case) -> dict[str, str]:
    """Call it before the case is timed."""
    if arrays.backend != "cuda":
        return {}
    rate = _copy_rate(arrays)
    return {BYTES_MOVED: str(bytes_moved(case))} | ({COPY_RATE: f"{rate:.4g}"} if rate else {})


def bytes_moved(case: Case) -> int:
    """Each tensor once. Row statistics and partial sums are the kernel's own choice, and are left out."""
    outputs = len(case.operation.outputs)
    if case.pass_ is Pass.FORWARD:
        large, small = 2 * outputs, len(case.parameters)
    else:
        # It reads the normalised input and each upstream gradient, and dx needs the weight.
        has_dx = "x" in case.differentiated
        large = 1 + (outputs + 1 if has_dx else 1)
        small = (has_dx and "weight" in case.parameters) + len(case.differentiated) - has_dx
    return large * case.size * FORMATS[case.dtype].size + small * case.width * FORMATS[case.dtype_of("weight")].size


@cache
def _copy_rate(arrays: Arrays) -> float | None:
    """Only by events: a framework that is timed from the host may also skip a copy that changes nothing."""
    clock = arrays.clock()
    if not isinstance(clock, clocks.EventClock) or arrays.free_bytes() < 4 * _COPY_BYTES:
        return None
    source = arrays.upload(np.ones(_COPY_BYTES // 4, np.float32), DType.FLOAT32)
    seconds = statistics.median(clock.time(lambda: arrays.repeat(source, 1)) for _ in range(_COPIES))
    return 2 * _COPY_BYTES / seconds if seconds > 0 else None
