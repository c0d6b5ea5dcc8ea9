"""Builds the emulator's runtime, and one kernel of a CUDA source, with the host's C++ compiler."""

import os
import platform
import re
import shlex
import shutil
import subprocess
from functools import cache
from pathlib import Path

from ...core.errors import BuildError, UnavailableError
from ..build_cache import built
from ..device import Source
from ..headers import standard_folder
from ..nvrtc import first_error
from ..options import for_preprocessor
from . import gaps
from .rewrite import for_host

_HERE = Path(__file__).parent
_COMMON = ("-std=c++17", "-fPIC", "-w", "-fno-exceptions", "-fno-rtti", "-fno-stack-protector")
_RUNTIME = ("-O2", "-shared", "-U_FORTIFY_SOURCE")
_KERNEL = (
    "-O1",
    "-fvisibility=hidden",
    "-fno-strict-aliasing",
    "-fno-math-errno",
    "-ffp-contract=off",
    # A 32-bit index that overflows must wrap, as on a GPU.
    "-fwrapv",
    "-fsanitize=alignment,bounds",
)
_EXPORTS = """
#pragma GCC visibility push(default)
extern "C" void nw_call(void** arguments) {{ nw::call(&{name}, arguments); }}
extern "C" const int* nw_parameters(int* out) {{ return nw::parameters(&{name}, out); }}
extern "C" char* nw_static_shared() {{ thread_local char marker; return &marker; }}
"""


@cache
def command() -> tuple[str, ...]:
    if platform.system() != "Linux" or platform.machine() not in ("x86_64", "aarch64"):
        raise UnavailableError("the emulator runs on Linux, on x86-64 or arm64")
    if chosen := shlex.split(os.environ.get("CXX", "")):
        if not shutil.which(chosen[0]):
            raise UnavailableError(f'CXX names "{chosen[0]}", which is not installed')
        return tuple(chosen)
    for name in ("c++", "g++", "clang++"):
        if shutil.which(name):
            return (name,)
    raise UnavailableError("the emulator needs a C++ compiler; install g++ or clang++, or set CXX")


@cache
def version() -> str:
    return _run(["--version"]).partition("\n")[0].strip()


def runtime_library() -> Path:
    def build(folder: Path) -> None:
        try:
            _run([*_COMMON, *_RUNTIME, str(_HERE / "runtime.cpp"), "-o", str(folder / "runtime.so")])
        except BuildError as error:
            raise UnavailableError(f"{version()} cannot build the emulator: {first_error(error.log)}") from None

    sources = [(_HERE / name).read_text() for name in ("runtime.cpp", "abi.h", "block.h", "fences.h", "fiber.h")]
    return built([version(), platform.machine(), *_COMMON, *_RUNTIME, *sources], build) / "runtime.so"


def kernel_library(source: Source, name: str) -> Path:
    """Raises NotImplementedError for a CUDA feature that the emulator lacks."""

    def build(folder: Path) -> None:
        unit = str(folder / "kernel.o")
        _run([*_COMMON, *_KERNEL, "-c", "-x", "c++", "-", "-o", unit], text)
        # Linked apart, or the compiler would add the sanitiser's library. The runtime takes its place.
        _run(["-shared", unit, "-o", str(folder / "kernel.so")])
        Path(unit).unlink()
        # The host's compiler accepts things that a GPU's does not.
        if not source.built_in and (error := gaps.nvrtc_objection(source, name)):
            raise error

    try:
        text = for_host(preprocessed(source)) + _EXPORTS.format(name=name)
        return built([version(), platform.machine(), *_COMMON, *_KERNEL, text], build) / "kernel.so"
    except BuildError as error:
        raise gaps.explain(source, name, error) from None


@cache
def preprocessed(source: Source) -> str:
    """The source with its headers in it, which makes it a complete key for the cache."""
    includes = ["-nostdinc", "-include", str(_HERE / "prelude.h"), f"-I{_HERE / 'include'}"]
    arguments = [
        *_COMMON,
        *includes,
        *for_preprocessor(source.options),
        f"-I{standard_folder()}",
        "-E",
        "-x",
        "c++",
        "-",
    ]
    text = _run(arguments, '#line 1 "kernel.cu"\n' + source.code.removeprefix("\ufeff"))
    # Without their folders, the same files in another checkout give the same text.
    return re.sub(r'^# (\d+) "(?:.*/)?([^"]*)".*$', r'#line \1 "\2"', text, flags=re.MULTILINE).replace(
        "#line 0 ", "#line 1 "
    )


def _run(arguments: list[str], text: str = "") -> str:
    plain = {**os.environ, "LC_ALL": "C"}
    done = subprocess.run(
        [*command(), *arguments],
        input=text,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        env=plain,
    )
    if done.returncode:
        raise BuildError(f"the CUDA source does not compile: {first_error(done.stderr)}", done.stderr)
    return done.stdout
