"""sum = x + residual and y = rms_norm(sum). The gradient of the residual is dx too.

The reference does not round the sum. The bound allows for kernels that do.
"""

import numpy as np

from .normalise import Normalisation
from .operation import Expected, Operands, Operation


def _normalisation(operands: Operands) -> Normalisation:
    total = operands.tensors["x"].astype(np.float64) + operands.tensors["residual"]
    return Normalisation.of_rows(total, operands.tensors.get("weight"), None, operands.eps, False)


def _forward(operands: Operands) -> dict[str, Expected]:
    norm = _normalisation(operands)
    return {"y": norm.forward(), "sum": Expected(norm.source, np.abs(norm.source), np.zeros(()))}


def _backward(operands: Operands) -> dict[str, Expected]:
    gradients = _normalisation(operands).backward(operands.tensors["dy"])
    dx, dsum = gradients["dx"], operands.tensors["dsum"]
    return {**gradients, "dx": Expected(dx.value + dsum, dx.stored + np.abs(dsum), dx.arithmetic)}


ADD_RMS_NORM = Operation(
    name="add_rms_norm",
    arguments=("x", "residual", "weight", "eps"),
    outputs=("y", "sum"),
    gradients=("dx", "dweight"),
    forward=_forward,
    backward=_backward,
)
