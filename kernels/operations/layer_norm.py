"""y = (x - mean) / sqrt(variance + eps) * weight + bias, over the last axis."""

from .normalise import Normalisation
from .operation import Operands, Operation


def _normalisation(operands: Operands) -> Normalisation:
    tensors = operands.tensors
    return Normalisation.of_rows(tensors["x"], tensors.get("weight"), tensors.get("bias"), operands.eps, True)


LAYER_NORM = Operation(
    name="layer_norm",
    arguments=("x", "weight", "bias", "eps"),
    outputs=("y",),
    gradients=("dx", "dweight", "dbias"),
    forward=lambda operands: {"y": _normalisation(operands).forward()},
    backward=lambda operands: _normalisation(operands).backward(operands.tensors["dy"]),
)
