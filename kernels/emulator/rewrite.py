"""The few CUDA declarations that a macro cannot express in plain C++. Works on preprocessed text."""

import re

_ATTRIBUTE = re.compile(r"__attribute__\s*\(\(.*?\)\)+|alignas\s*\(.*?\)+")
_DYNAMIC_SHARED = re.compile(
    r"(?:\bextern\s+(?P<before>[^;{}\"]*?)\b__shared__|\b__shared__\s+extern)\b"
    r"(?P<after>[^;]*?)\b(?P<name>\w+)\s*\[\s*\](?P<inner>(?:\s*\[[^\]]*\])*)\s*;"
)
# An empty one is only a compiler barrier, which means the same on the host.
_INLINE_PTX = re.compile(r'\b(?:__)?asm(?:__)?\s*(?:(?:__)?volatile(?:__)?\s*)?\(\s*"[^"]')
_LAUNCH_BOUNDS = "__nw_launch_bounds__"


def for_host(text: str) -> str:
    text = _DYNAMIC_SHARED.sub(_dynamic_shared, text)
    text = re.sub(r"\b__shared__\b", "thread_local", text)
    text = re.sub(r"\b__noinline__\b", "", text)
    # Inline, so that only the kernel that was asked for is compiled.
    text = re.sub(r"\b(?:inline\s+)?__global__\b(?:\s+inline\b)?", "inline", text)
    while found := _INLINE_PTX.search(text):
        end = _closing(text, found.start())
        text = text[: found.start()] + "nw_inline_ptx()" + "\n" * text.count("\n", found.start(), end) + text[end:]
    while (start := text.find(_LAUNCH_BOUNDS)) >= 0:
        end = _closing(text, start)
        limits, rest = text[start + len(_LAUNCH_BOUNDS) : end], text[end:]
        rest = re.sub(r"^[^;{]*\{", lambda body: f"{body[0]} nw::launch_bounds{limits};", rest)  # noqa: B023
        text = text[:start] + rest
    return text


def parameter_names(text: str, kernel: str) -> list[str]:
    """For messages only: empty if the declaration is not found."""
    name = re.escape(kernel.partition("<")[0].rpartition(":")[2].strip())
    found = re.search(rf"\b__global__\b[^;{{]*?\b{name}\s*\(([^)]*)\)", text)
    declared = re.sub(r"<[^>]*>|\[[^\]]*\]|=[^,]*", "", found[1]) if found else ""
    return re.findall(r"(\w+)\s*(?:,|$)", declared.strip())


def _dynamic_shared(found: "re.Match[str]") -> str:
    element = _ATTRIBUTE.sub("", f"{found['before'] or ''} {found['after']}")
    return f"auto* const {found['name']} = reinterpret_cast<{element} (*){found['inner']}>(nw_dynamic_shared);"


def _closing(text: str, start: int) -> int:
    """The position after the first parenthesised group from `start`."""
    depth = 0
    for at in range(start, len(text)):
        depth += {"(": 1, ")": -1}.get(text[at], 0)
        if text[at] == ")" and depth == 0:
            return at + 1
    return len(text)
