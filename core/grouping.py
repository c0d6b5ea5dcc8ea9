"""Says what failing cases have in common that passing ones do not: "backward, 1 row"."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

Traits = Mapping[str, str]

# A rule is good enough once this share of the cases that it describes fail.
_PRECISE = 0.9
_MAX_CONDITIONS = 4
_MAX_GROUPS = 5
# A key with more values than this among the failures does not explain them.
_MAX_VALUES = 2
_COUNTED = {"rows": "row", "cols": "column"}
_SELF_EXPLANATORY = ("name", "pass", "dtype", "target")


@dataclass(frozen=True)
class Group:
    # Positions in the list of cases.
    members: tuple[int, ...]
    description: str


@dataclass(frozen=True)
class _Condition:
    key: str
    text: str
    # One bit for each case that meets it.
    cases: int
    exact: bool = True


def group(cases: Sequence[Traits], failing: Collection[int]) -> list[Group]:
    """Splits the failures by what they share, largest group first."""
    conditions = _conditions(cases)
    remaining = sum(1 << position for position in set(failing))
    passing = ((1 << len(cases)) - 1) & ~remaining
    groups: list[Group] = []
    while remaining:
        last = len(groups) == _MAX_GROUPS - 1
        text, matched = _describe(conditions, remaining, passing)
        members = remaining
        if not last and _precision(remaining, matched) < 0.5:
            members = _best_rule(conditions, remaining, passing)
            text, _ = _describe(conditions, members, passing)
        groups.append(Group(_positions(members), text))
        remaining &= ~members
    return sorted(groups, key=lambda found: -len(found.members))


def shared(cases: Sequence[Traits], failing: Collection[int]) -> str:
    """What all the failures share. Empty if that is nothing."""
    members = sum(1 << position for position in set(failing))
    return _describe(_conditions(cases), members, ((1 << len(cases)) - 1) & ~members)[0]


def _describe(conditions: list[_Condition], members: int, passing: int) -> tuple[str, int]:
    """Conditions that every member meets, and the passing cases that meet them too."""
    candidates = [each for each in conditions if not members & ~each.cases]
    by_key = defaultdict(list)
    for each in conditions:
        if each.cases & members and each.exact:
            by_key[each.key].append(each)
    for key, values in by_key.items():
        union = sum(each.cases for each in values)
        if 1 < len(values) <= _MAX_VALUES and key != "shape" and not members & ~union:
            candidates.append(_Condition(key, " or ".join(each.text for each in values), union))
    chosen: list[_Condition] = []
    while passing and candidates and len(chosen) < _MAX_CONDITIONS:
        best = min(candidates, key=lambda each: (passing & each.cases).bit_count())
        # A condition that rules out few passing cases is a coincidence.
        if (passing & best.cases).bit_count() > 0.8 * passing.bit_count():
            break
        chosen.append(best)
        passing &= best.cases
    order = [*_SELF_EXPLANATORY, *_COUNTED]
    chosen.sort(key=lambda each: order.index(each.key) if each.key in order else len(order))
    return ", ".join(each.text for each in chosen), passing


def _best_rule(conditions: list[_Condition], failing: int, passing: int) -> int:
    """The failures covered by the most telling conjunction, grown by information gain."""
    for _ in range(_MAX_CONDITIONS):
        before = _precision(failing, passing)
        if before >= _PRECISE:
            break
        gains = [
            ((failing & each.cases).bit_count() * math.log(_precision(failing & each.cases, passing & each.cases) / before), each.cases)
            for each in conditions
            if failing & each.cases
        ]
        gain, cases = max(gains, key=lambda pair: pair[0], default=(0.0, 0))
        if gain <= 0:
            break
        failing, passing = failing & cases, passing & cases
    return failing


def _conditions(cases: Sequence[Traits]) -> list[_Condition]:
    """Exact values come first, so that they win a tie with a range."""
    found: dict[tuple[str, str], bytearray] = defaultdict(lambda: bytearray(len(cases) // 8 + 1))
    for position, traits in enumerate(cases):
        for pair in traits.items():
            found[pair][position // 8] |= 1 << position % 8
    having = {pair: int.from_bytes(bits, "little") for pair, bits in found.items()}
    exact = [_Condition(key, _text(key, value), bits) for (key, value), bits in sorted(having.items())]
    ranges = []
    for key in _COUNTED:
        sizes = sorted((int(value), bits) for (name, value), bits in having.items() if name == key and value.isdecimal())
        for ordered, side in ((sizes, "fewer"), (sizes[::-1], "more")):
            union = 0
            for size, bits in ordered:
                union |= bits
                ranges.append(_Condition(key, f"{_text(key, str(size))} or {side}", union, exact=False))
    return exact + ranges


def _text(key: str, value: str) -> str:
    if key in _COUNTED and value.isdecimal():
        return f"{value} {_COUNTED[key]}{'' if value == '1' else 's'}"
    return value if key in _SELF_EXPLANATORY else f"{key}={value}"


def _precision(failing: int, passing: int) -> float:
    return failing.bit_count() / (failing | passing).bit_count()


def _positions(bits: int) -> tuple[int, ...]:
    return tuple(position for position, bit in enumerate(reversed(f"{bits:b}")) if bit == "1")
