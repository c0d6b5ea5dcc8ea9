"""The registers and memory that a kernel takes, as NVRTC reports them. It needs no GPU."""

import re
from dataclasses import dataclass

from ..core.errors import BuildError, UnavailableError
from . import nvrtc
from .device import Source


@dataclass(frozen=True)
class Resources:
    kernel: str
    # The macros that it was compiled with, which tell kernels of one name apart.
    macros: str
    architecture: str
    compiler: str
    # For each thread.
    registers: int
    spill_bytes: int
    local_bytes: int
    # For each block. Dynamic shared memory is a launch's choice, and is left out.
    shared_bytes: int


# Each kernel that has been loaded, as the arguments of `of`, and whether it has been reported.
_loaded: dict[tuple[Source, str, str], bool] = {}


def of(source: Source, name: str, architecture: str) -> Resources | None:
    """None if NVRTC is absent, refuses the source or does not say. Loading the kernel reports what is wrong."""
    try:
        cubin = nvrtc.compile_kernel(source, name, architecture)
    except (BuildError, UnavailableError):
        return None
    # A kernel's lines are followed by those of the functions that it calls.
    own = cubin.log.partition(f"entry function '{cubin.symbol}'")[2].partition("entry function")[0]
    if not (registers := _numbers(r"Used (\d+) registers", own)):
        return None
    release = re.search(r"release [\d.]+, V([\d.]+)", cubin.ptx)
    return Resources(
        name,
        " ".join(option for option in source.options if option.startswith("-D")),
        architecture,
        f"NVRTC {release[1] if release else nvrtc.version()}",
        registers[0],
        spill_bytes=sum(_numbers(r"(\d+) bytes spill", own)),
        local_bytes=max(_numbers(r"(\d+) bytes (?:stack frame|cumulative stack)", own), default=0),
        shared_bytes=sum(_numbers(r"(\d+) bytes smem", own)),
    )


def note_loaded(source: Source, name: str, architecture: str) -> None:
    _loaded.setdefault((source, name, architecture), False)


def newly_loaded() -> list[Resources]:
    """Of the kernels that were loaded since the last call. Nothing is compiled for their sake before it."""
    fresh = [kernel for kernel, reported in _loaded.items() if not reported]
    _loaded.update(dict.fromkeys(fresh, True))
    return [found for kernel in fresh if (found := of(*kernel))]


def _numbers(pattern: str, log: str) -> list[int]:
    return [int(number) for number in re.findall(pattern, log)]
