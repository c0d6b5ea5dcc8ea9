"""Asks the NVIDIA driver itself, so that a GPU with no CuPy is an error and not a quiet switch to the emulator."""

import ctypes
from functools import cache
from pathlib import Path


def has_gpu() -> bool:
    count = ctypes.c_int()
    return (
        (library := _library()) is not None and library.cuDeviceGetCount(ctypes.byref(count)) == 0 and count.value > 0
    )


def pci_bus_id() -> str | None:
    """Of the first visible GPU. NVML may number the GPUs differently, but it knows this too."""
    text, device = ctypes.create_string_buffer(32), ctypes.c_int()
    library = _library()
    if (
        library is None
        or library.cuDeviceGet(ctypes.byref(device), 0)
        or library.cuDeviceGetPCIBusId(text, len(text), device)
    ):
        return None
    return text.value.decode()


def version() -> str:
    path = Path("/sys/module/nvidia/version")
    return path.read_text().strip() if path.exists() else ""


@cache
def _library() -> ctypes.CDLL | None:
    try:
        library = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    return None if library.cuInit(0) else library
