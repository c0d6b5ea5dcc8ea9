"""Launch plans for the built-in kernels: pure functions of shapes, dtypes, addresses and the device's limits."""

from .group_norm import cut_groups_forward, group_norm_backward, group_norm_forward
from .launch import Launch
from .row_norm import row_norm_backward, row_norm_forward, sum_partials, tile_backward
from .tiling import vector_width

__all__ = [
    "Launch",
    "cut_groups_forward",
    "group_norm_backward",
    "group_norm_forward",
    "row_norm_backward",
    "row_norm_forward",
    "sum_partials",
    "tile_backward",
    "vector_width",
]
