"""A run's flags and skips in a few lines, grouped by what they share."""

from collections import Counter
from collections.abc import Sequence

from . import grouping
from .case import traits
from .run import FlagRecord, Result
from .text import plural


def failure_lines(results: Sequence[Result]) -> list[str]:
    """For the flags that are not marked as known."""
    ran = [result for result in results if not result.skipped or result.flags]
    cases = [traits(result.name, result.target, result.params) for result in ran]
    failing = [at for at, result in enumerate(ran) if new_flags(result)]
    lines = []
    groups = grouping.group(cases, failing)
    for group in groups:
        members = [ran[at] for at in group.members]
        count = plural(len(members), "failure")
        everything = "every case" if len(members) == len(ran) else "nothing in common"
        lines.append(f"{'all ' if len(groups) == 1 and len(members) > 1 else ''}{count}: {group.description or everything}")
        # Each way of failing, with its simplest case.
        examples: dict[str, tuple[Result, FlagRecord]] = {}
        counts: Counter[str] = Counter()
        for result in sorted(members, key=simplicity):
            for kind, flag in {flag.kind: flag for flag in reversed(new_flags(result))}.items():
                examples.setdefault(kind, (result, flag))
                counts[kind] += 1
        for kind, (result, flag) in examples.items():
            lines.append(f"  {kind} in {plural(counts[kind], 'case')}, such as {result.label}")
            lines.append(f"    {flag_text(flag)}")
    return lines


def aside_lines(results: Sequence[Result]) -> list[str]:
    known = Counter(reason for result in results for reason in {flag.known for flag in result.flags if flag.known})
    skipped = Counter(result.skipped for result in results if result.skipped)
    return [
        f"{word}, {plural(count, 'case')}: {reason}"
        for word, reasons in (("known failure", known), ("skipped", skipped))
        for reason, count in reasons.most_common(10)
    ]


def new_flags(result: Result) -> list[FlagRecord]:
    return [flag for flag in result.flags if not flag.known]


def flag_text(flag: FlagRecord) -> str:
    return ": ".join(filter(None, (flag.tensor, flag.detail)))


def simplicity(result: Result) -> tuple[int, int]:
    return len(result.params), len(result.label)
