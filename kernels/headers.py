"""Stand-ins for the standard headers, so that an ordinary `.cu` file compiles on both devices."""

from pathlib import Path

from .build_cache import built

_C_HEADERS = ("assert", "float", "limits", "math", "stddef", "stdint", "stdio", "stdlib")
_NAMES = (
    *(f"{name}.h" for name in _C_HEADERS),
    *(f"c{name}" for name in _C_HEADERS),
    "cuda.h",
    "device_launch_parameters.h",
)


def standard_folder() -> Path:
    text = (Path(__file__).parent / "standard.h").read_text()

    def write(folder: Path) -> None:
        for name in _NAMES:
            (folder / name).write_text(text)

    return built([text, *_NAMES], write)
