"""y = x / sqrt(mean(x^2) + eps) * weight, over the last axis."""

from .normalise import Normalisation
from .operation import Operands, Operation


def _normalisation(operands: Operands) -> Normalisation:
    return Normalisation.of_rows(operands.tensors["x"], operands.tensors.get("weight"), None, operands.eps, False)


RMS_NORM = Operation(
    name="rms_norm",
    arguments=("x", "weight", "eps"),
    outputs=("y",),
    gradients=("dx", "dweight"),
    forward=lambda operands: {"y": _normalisation(operands).forward()},
    backward=lambda operands: _normalisation(operands).backward(operands.tensors["dy"]),
)
