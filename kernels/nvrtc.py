"""Compiles CUDA source to a cubin. It needs no GPU.

CuPy's own compile step is avoided: it forces flush-to-zero, and its cache ignores included headers.
"""

import importlib.util
import re
import uuid
from dataclasses import dataclass
from pathlib import Path

from ..core.errors import BuildError, UnavailableError
from . import libnvrtc, signature
from .build_cache import built
from .device import Source
from .headers import standard_folder
from .options import include_folders

_INCLUDE = re.compile(r'^\s*#\s*include\s*(?:["<]([^">]+)[">])?', re.MULTILINE)
_PRE_INCLUDE = re.compile(r"^(?:--pre-include|-include)[=\s](.+)", re.MULTILINE)


@dataclass(frozen=True)
class Cubin:
    path: Path
    symbol: str
    ptx: str
    log: str

    @property
    def parameters(self) -> tuple[signature.Slot, ...]:
        return signature.from_ptx(self.ptx, self.symbol)


def version() -> str:
    return "{}.{}".format(*libnvrtc.version())


def installed() -> bool:
    try:
        return bool(version())
    except UnavailableError:
        return False


def compile_kernel(source: Source, name: str, architecture: str) -> Cubin:
    """`architecture` is such as `sm_90`."""
    expression = name if name in source.name_expressions else ""
    # The headers stand in for the folders that hold them, which differ from checkout to checkout.
    others = [option for option in source.options if not option.startswith("-I")]
    # NVRTC does not tell its patch release, which can change the code that it makes.
    compiler = [version(), str(libnvrtc.location().stat().st_size), standard_folder().name]
    ingredients = [*compiler, architecture, source.code, expression, *others, *_headers(source)]
    folder = built(ingredients, lambda folder: _compile(source, expression, architecture, folder))
    symbol, ptx, log = ((folder / file).read_text() for file in ("symbol", "ptx", "log"))
    return Cubin(folder / "kernel.cubin", symbol or name, ptx, log)


def _headers(source: Source) -> list[str]:
    """The text of every header of the user's that the source could include."""
    folders = [Path.cwd(), *include_folders(source.options)]
    texts: dict[Path, str] = {}
    forced = _PRE_INCLUDE.findall("\n".join(source.options))
    pending = [(Path.cwd(), "".join(f'#include "{name}"\n' for name in forced) + source.code)]
    while pending:
        beside, text = pending.pop()
        for name in _INCLUDE.findall(text):
            if not name:  # a macro names the header, so no earlier build can be trusted
                return [uuid.uuid4().hex]
            for path in ((folder / name).resolve() for folder in (beside, *folders)):
                if path.is_file() and path not in texts:
                    texts[path] = path.read_text(errors="replace")
                    pending.append((path.parent, texts[path]))
    return list(texts.values())


def _compile(source: Source, expression: str, architecture: str, folder: Path) -> None:
    from cuda.pathfinder import find_nvidia_header_directory

    includes = [standard_folder(), find_nvidia_header_directory("cudart")]
    if (cupy := importlib.util.find_spec("cupy")) and cupy.origin:
        cccl = Path(cupy.origin).parent / "_core/include/cupy/_cccl"
        includes += [cccl / part for part in ("cub", "thrust", "libcudacxx")]
    options = [f"-arch={architecture}", "--ptxas-options=-v", *source.options]
    options += [f"-I{include}" for include in includes if include]
    if not any(option.lstrip("-").startswith("std") for option in source.options):
        options.append("--std=c++17")
    if libnvrtc.version() >= (12, 9):  # from here NVRTC has a cache, and a hit has no log
        options.append("--no-cache")
    with libnvrtc.program(source.code, "kernel.cu") as program:
        if expression:
            program.instantiate(expression)
        compiled, log = program.compile(options), program.text("ProgramLog")
        if not compiled:
            raise BuildError(f"the CUDA source does not compile: {first_error(log)}", log)
        (folder / "kernel.cubin").write_bytes(program.output("CUBIN"))
        (folder / "ptx").write_text(program.text("PTX"))
        (folder / "symbol").write_text(program.symbol_of(expression) if expression else "")
        (folder / "log").write_text(log)


def first_error(log: str) -> str:
    lines = [line.strip() for line in log.splitlines() if line.strip()] or ["the compiler gave no reason"]
    return next((line for line in lines if re.search(r"\berror\b", line)), lines[0])[:300]
