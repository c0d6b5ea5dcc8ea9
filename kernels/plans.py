"""Launch plans for the built-in kernels: pure functions of shapes, dtypes, addresses and the device's limits."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.words import DType
from .device import Array, Limits
from .dtypes import FORMATS

_ACCESS_BYTES = 16
_WARP = 32
# The packs that a thread keeps in registers; HeldRow in rows.cuh has the same numbers.
_HELD_ELEMENTS, _HELD_SCALARS = 32, 8
# Threads side by side on the aligned path, whose accesses fill one 128-byte line.
_LANES = 8
# Narrow rows share a block of about this many threads.
_FORWARD_BLOCK, _BACKWARD_BLOCK = 128, 256
# At 128 registers each, a multiprocessor holds this many threads of the backward kernel.
_BACKWARD_RESIDENT = 512
# Few enough that several blocks share a multiprocessor, and one loads while another sums.
_PIECE_THREADS = 256
# The kernels' own __shared__ arrays, and what the driver reserves for each block.
_STATIC_SHARED_BYTES = 2048


@dataclass(frozen=True)
class Launch:
    file: str
    kernel: str
    grid: tuple[int, ...]
    block: tuple[int, ...]
    args: tuple[Any, ...]
    shared_bytes: int = 0


@dataclass(frozen=True)
class Tiling:
    """How rows are dealt to threads."""

    rows: int
    cols: int
    vector: int
    threads_per_row: int
    rows_per_block: int
    # Whether a row has more than its threads can keep on chip.
    wide: bool

    @property
    def grid(self) -> tuple[int]:
        return (-(-self.rows // self.rows_per_block),)

    @property
    def block(self) -> tuple[int, int]:
        return (self.threads_per_row, self.rows_per_block)


@dataclass(frozen=True)
class BackwardTiling:
    tiling: Tiling
    blocks: int
    parameters: int
    shared_bytes: int


@dataclass(frozen=True)
class Pieces:
    """GroupNorm's groups, each cut into `count` pieces of up to `size` elements. The tiling's rows are the pieces."""

    tiling: Tiling
    count: int
    size: int

    @property
    def args(self) -> tuple[np.int64, np.int32]:
        return np.int64(self.count), np.int32(self.size)


def vector_width(run: int, x: Array, *others: Array | None) -> int:
    """Elements per access: 16 bytes of x if every `run` of elements starts on such a boundary, else 1."""
    width = int(_ACCESS_BYTES // x.dtype.itemsize)
    aligned = all(array is None or array.data.ptr % _ACCESS_BYTES == 0 for array in (x, *others))
    return width if aligned and run % width == 0 else 1


def tile(rows: int, cols: int, vector: int, max_threads: int, block: int = _FORWARD_BLOCK) -> Tiling:
    packs = cols // vector
    held = _held_packs(vector)
    lanes = _WARP if vector == 1 else _LANES
    needed = max(-(-packs // held), min(packs, lanes), 1)
    threads = 1 << (needed - 1).bit_length() if needed <= _WARP else -(-needed // _WARP) * _WARP
    threads = min(threads, max_threads)
    # Blocks are whole warps, since every lane takes part in the shuffles.
    rows_per_warp = max(_WARP // threads, 1)
    wanted = -(-max(rows, 1) // rows_per_warp) * rows_per_warp
    return Tiling(rows, cols, vector, threads, min(max(block // threads, 1), wanted), packs > threads * held)


def row_norm_forward(
    x: Array,
    residual: Array | None,
    weight: Array | None,
    bias: Array | None,
    y: Array,
    total: Array | None,
    mean: Array | None,
    rstd: Array,
    eps: float,
) -> Launch:
    cols = x.shape[-1]
    vector = vector_width(cols, x, residual, weight, bias, y, total)
    tiling = tile(rstd.size, cols, vector, 1024)
    if tiling.wide or residual is not None:  # these may need more than 64 registers
        tiling = tile(rstd.size, cols, vector, 512)
    switches = f"{_bool(tiling.wide)}, {_bool(residual is not None)}"
    kernel = f"row_norm_forward<{_types(x, weight, bias)}, {tiling.vector}, {switches}>"
    args = (x, residual, weight, bias, y, total, mean, rstd, *_indices(tiling.rows, cols), np.float32(eps))
    return Launch("row_norm.cu", kernel, tiling.grid, tiling.block, args)


def tile_backward(rows: int, cols: int, vector: int, parameters: int, limits: Limits) -> BackwardTiling:
    """`parameters` is how many rows of partial sums each block keeps: none, dweight's, or dbias's too."""
    tiling = tile(rows, cols, vector, _BACKWARD_RESIDENT, _BACKWARD_BLOCK)
    shared_bytes = 4 * parameters * cols * tiling.rows_per_block
    if tiling.wide or shared_bytes + _STATIC_SHARED_BYTES > limits.shared_bytes:
        # Sums in global memory belong to a whole block, so it must work on one row at a time.
        tiling = Tiling(rows, cols, vector, max(tiling.threads_per_row, _WARP), 1, wide=True)
        shared_bytes = 0
    by_registers = _BACKWARD_RESIDENT // math.prod(tiling.block)
    by_shared = limits.shared_bytes // (shared_bytes + _STATIC_SHARED_BYTES)
    blocks = min(tiling.grid[0], limits.multiprocessors * min(by_registers, by_shared))
    return BackwardTiling(tiling, blocks, parameters, shared_bytes)


def row_norm_backward(
    plan: BackwardTiling,
    x: Array,
    dy: Array,
    dsum: Array | None,
    weight: Array | None,
    mean: Array | None,
    rstd: Array,
    dx: Array,
    partials: Array,
) -> Launch:
    tiling = plan.tiling
    kernel = f"row_norm_backward<{_types(x, weight)}, {tiling.vector}, {_bool(tiling.wide)}>"
    args = (
        x,
        dy,
        dsum,
        weight,
        mean,
        rstd,
        dx,
        partials,
        *_indices(tiling.rows, tiling.cols),
        np.int32(plan.parameters),
    )
    return Launch("row_norm.cu", kernel, (plan.blocks,), tiling.block, args, plan.shared_bytes)


def sum_partials(partials: Array, dweight: Array | None, dbias: Array | None) -> Launch:
    count, parameters, cols = partials.shape
    kernel = f"sum_partials<{_type(dbias if dweight is None else dweight)}>"
    block = (_WARP, min(max(count // 4, 1), 16))
    args = (partials, dweight, dbias, *_indices(count, cols))
    return Launch("sum_partials.cu", kernel, (-(-cols // _WARP), parameters), block, args)


def cut_groups(x: Array, groups: int, vector: int, max_threads: int) -> Pieces:
    """One block for each of a few large groups would leave most of a GPU idle, and read them three times."""
    rows, cols = x.shape[0] * groups, math.prod(x.shape[1:]) // groups
    whole = tile(rows, cols, vector, max_threads)
    if not whole.wide:
        return Pieces(whole, 1, cols)
    size = _PIECE_THREADS * _held_packs(vector) * vector
    count = -(-cols // size)
    return Pieces(tile(rows * count, size, vector, _PIECE_THREADS), count, size)


def cut_groups_forward(x: Array, groups: int, y: Array) -> Pieces:
    vector = vector_width(math.prod(x.shape[2:]), x, y)
    # Floats on the aligned path need more than 64 registers.
    return cut_groups(x, groups, vector, 512 if vector == 4 else 1024)


def group_norm_forward(
    pieces: Pieces,
    x: Array,
    groups: int,
    weight: Array | None,
    bias: Array | None,
    y: Array,
    mean: Array,
    rstd: Array,
    parts: Array | None,
    eps: float,
) -> list[Launch]:
    """For groups in several pieces, `parts` has room for the mean and variance of each."""
    tiling = pieces.tiling
    kernel = f"group_norm_forward<{_types(x, weight, bias)}, {tiling.vector}>"
    sizes = (*_indices(rstd.size, groups, x.shape[1] // groups, math.prod(x.shape[2:])), *pieces.args)
    return [
        Launch(
            "group_norm.cu",
            kernel,
            tiling.grid,
            tiling.block,
            (x, weight, bias, out, mean, rstd, parts, *sizes, np.float32(eps)),
        )
        for out in ((y,) if parts is None else (None, y))
    ]


def group_norm_backward(
    x: Array,
    dy: Array,
    groups: int,
    weight: Array | None,
    mean: Array,
    rstd: Array,
    partials: Array,
    dx: Array,
) -> tuple[Launch, Launch]:
    channels, spatial = x.shape[1] // groups, math.prod(x.shape[2:])
    vector = vector_width(spatial, x, dy, dx)
    by_channel = tile(rstd.size * channels, spatial, vector, 512)
    pieces = cut_groups(x, groups, vector, 512)
    sizes = _indices(groups, channels, spatial)
    return (
        Launch(
            "group_norm.cu",
            f"group_norm_channel_sums<{_type(x)}, {vector}>",
            by_channel.grid,
            by_channel.block,
            (x, dy, mean, rstd, partials, *_indices(by_channel.rows), *sizes),
        ),
        Launch(
            "group_norm.cu",
            f"group_norm_backward<{_types(x, weight)}, {vector}>",
            pieces.tiling.grid,
            pieces.tiling.block,
            (x, dy, weight, mean, rstd, partials, dx, *_indices(rstd.size), *sizes, *pieces.args),
        ),
    )


def _held_packs(vector: int) -> int:
    return _HELD_SCALARS if vector == 1 else _HELD_ELEMENTS // vector


def _indices(*values: int) -> tuple[np.int64, ...]:
    return tuple(np.int64(value) for value in values)


def _bool(value: bool) -> str:
    return str(value).lower()


def _type(array: Array) -> str:
    return FORMATS[DType(array.dtype.name)].cuda_name


def _types(x: Array, *parameters: Array | None) -> str:
    """The template arguments T and W."""
    return f"{_type(x)}, {_type(next((array for array in parameters if array is not None), x))}"
