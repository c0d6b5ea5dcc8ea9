"""LayerNorm over each group of channels of an (N, C, ...) tensor, with a weight and bias per channel."""

import math

from .normalise import Normalisation
from .operation import Operands, Operation


def _normalisation(operands: Operands) -> Normalisation:
    tensors, groups = operands.tensors, operands.groups
    samples, channels, *spatial = tensors["x"].shape
    view = (samples, groups, channels // groups, math.prod(spatial))
    return Normalisation(tensors["x"], view, tensors.get("weight"), tensors.get("bias"), operands.eps, True)


GROUP_NORM = Operation(
    name="group_norm",
    arguments=("x", "groups", "weight", "bias", "eps"),
    outputs=("y",),
    gradients=("dx", "dweight", "dbias"),
    forward=lambda operands: {"y": _normalisation(operands).forward()},
    backward=lambda operands: _normalisation(operands).backward(operands.tensors["dy"]),
)
