"""Tells a CUDA feature that the emulator lacks from a mistake in the source."""

import re

from ...core.errors import BuildError, UnavailableError
from .. import nvrtc
from ..device import Source

# With no GPU, NVRTC compiles for an H100.
ARCHITECTURE = "sm_90"

# Each pattern is sought in the host compiler's messages. Group 1, if any, completes the name.
_FEATURES = (
    (r"\bcooperative_groups\b", "cooperative groups"),
    (r"\b(cub|thrust|cutlass|cute)[/:]", "the {} library"),
    (r"\bmma\.h|\bwmma\b", "tensor cores (wmma)"),
    (r"\bcuda_(fp\d)\.h", "{} types"),
    (r"\b(cuda/[\w/]+|cuda_\w+\.h|curand\w*\.h)\W+(?:No such file|file not found)", "the header <{}>"),
    (r"nw_inline_ptx", "inline PTX (asm)"),
    (r"<<<", "launching a kernel from a kernel"),
    (
        r"'(__(?:match|reduce|pipeline|cvta|cluster|dp\da|byte_perm|brev|funnelshift)\w*|clock(?:64)?|tex\w+|surf\w+)'"
        r" was not declared",
        "{}",
    ),
)
_UNDECLARED = r"'(\w+)' (?:was not declared|that depend on a template|does not name)|undeclared identifier '(\w+)'"


def nvrtc_objection(source: Source, name: str) -> BuildError | None:
    """Why the kernel would not load on a GPU. None if it would, or if NVRTC is not installed."""
    try:
        nvrtc.compile_kernel(source, name, ARCHITECTURE).parameters  # noqa: B018
    except BuildError as error:
        return error
    except UnavailableError:
        pass
    return None


def explain(source: Source, name: str, error: BuildError) -> Exception:
    """The error to raise in place of the host compiler's: a skip, unless the source is at fault."""
    if objection := nvrtc_objection(source, name):
        return objection
    feature = _known_feature(error.log)
    if feature is None and nvrtc.installed():
        undeclared = re.search(_UNDECLARED, error.log)
        feature = (undeclared[1] or undeclared[2]) if undeclared else f"this code ({nvrtc.first_error(error.log)})"
    if feature is None:
        return error
    return NotImplementedError(f"the emulator does not support {feature}; run this case on a GPU")


def _known_feature(log: str) -> str | None:
    for pattern, feature in _FEATURES:
        if found := re.search(pattern, log):
            return feature.format(*found.groups())
    return None
