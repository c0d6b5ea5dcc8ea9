"""The kinds of array that an adapter can work on."""

import importlib

from ....core.errors import UnavailableError
from ....core.words import ArrayKind, DeviceChoice
from .base import Arrays

# Imported on demand, since each needs its own framework.
_CLASSES = {
    ArrayKind.NUMPY: "numpy_arrays.NumpyArrays",
    ArrayKind.CUDA: "device_arrays.CudaArrays",
    ArrayKind.CUPY: "device_arrays.CupyArrays",
    ArrayKind.TORCH: "torch_arrays.TorchArrays",
    ArrayKind.PADDLE: "paddle_arrays.PaddleArrays",
    ArrayKind.JAX: "jax_arrays.JaxArrays",
}
_PACKAGES = {"paddle": "paddlepaddle"}


def open_arrays(kind: ArrayKind, device: DeviceChoice) -> Arrays:
    module, name = _CLASSES[kind].split(".")
    try:
        arrays: type[Arrays] = getattr(importlib.import_module(f".{module}", __name__), name)
    except ImportError as error:
        raise UnavailableError(
            f"{kind} cannot be imported ({error}); run `pip install {_PACKAGES.get(kind, kind)}`,"
            " or name a Python that has it with --python"
        ) from None
    return arrays(device)
