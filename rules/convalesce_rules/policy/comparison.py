"""Says what could cross under one set of policies that cannot under another.

It reads only the rules, so its answer also covers results that have yet to be published. Where it
cannot show that a restriction survives, it reports that restriction as lifted.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from convalesce_rules.document.levels import LEVELS
from convalesce_rules.policy.model import SELECTORS, Policy, Rule

_WILDCARDS = frozenset("*?[")


def newly_crossing(before: Sequence[Policy], after: Sequence[Policy]) -> list[str]:
    """Gives a line for each restriction of `before` that `after` lifts or weakens."""
    lines: list[str] = []
    for old in before:
        lines += (
            f"values hidden until now by the rule {rule}"
            for rule in _restrictions(old)
            if not any(_keeps_rule(new, rule) for new in after)
        )
        if old.default != "send":
            lines += min((_lifted_default(old, new) for new in [*after, Policy()]), key=_extent)[1]
    return list(dict.fromkeys(lines))


def _restrictions(policy: Policy) -> Iterator[Rule]:
    """Gives the rules that restrict, with a rule of its own for each kind of content."""
    for rule in policy.rules:
        if rule.values != "send":
            yield from [rule._replace(content=(kind,)) for kind in rule.content] or [rule]


def _keeps_rule(policy: Policy, rule: Rule) -> bool:
    """Tells whether a policy hides all that a rule hides, at least as strictly."""
    level = LEVELS[rule.values]
    if any(LEVELS[each.values] >= level and _includes(each, rule) for each in policy.rules):
        return True
    # An exempt column may have the rule's column as a key inside its cells.
    return _is_about_columns(rule) and _has_default(policy, level) and not _exempt(policy, level)


def _lifted_default(old: Policy, new: Policy) -> tuple[bool, list[str]]:
    """Tells whether `new` drops the default of `old` whole, and describes what it lets through."""
    level = LEVELS[old.default]
    if _keeps_rule(new, Rule(old.default)):
        return False, []
    if not _has_default(new, level):
        return True, [f"every column that no rule names: default={old.default} is lifted"]
    return False, [
        f"what this rule exempts from default={old.default}: {rule}"
        for rule in _exempt(new, level)
        if not any(
            LEVELS[each.values] <= LEVELS[rule.values] and _includes(each, rule)
            for each in old.rules
        )
    ]


def _extent(lifted: tuple[bool, list[str]]) -> tuple[bool, int]:
    return lifted[0], len(lifted[1])


def _has_default(policy: Policy, level: int) -> bool:
    return LEVELS[policy.default] >= level


def _exempt(policy: Policy, level: int) -> list[Rule]:
    """Gives the rules that take columns out of the default, and leave them below a level."""
    return [
        rule for rule in policy.rules if _is_about_columns(rule) and LEVELS[rule.values] < level
    ]


def _is_about_columns(rule: Rule) -> bool:
    return not rule.acts_on_matches


def _includes(wide: Rule, narrow: Rule) -> bool:
    """Tells whether `wide` applies wherever `narrow` does."""
    return (
        _is_about_columns(wide) == _is_about_columns(narrow)
        and wide.pattern == narrow.pattern
        and {*narrow.content} <= {*wide.content}
        and all(_glob_includes(getattr(wide, key), getattr(narrow, key)) for key in SELECTORS)
    )


def _glob_includes(wide: str | None, narrow: str | None) -> bool:
    """Tells whether `wide` surely matches every name that `narrow` does. None matches all."""
    if wide is None or narrow is None:
        return wide is None
    wide, narrow = wide.casefold(), narrow.casefold()
    if wide in (narrow, "*"):
        return True
    # A dotted name also matches its last part alone, which a wider glob may not.
    if "." in narrow or "[" in narrow:
        return False
    # Only a star in `wide` can stand for a wildcard in `narrow`.
    comparable = _WILDCARDS.isdisjoint(narrow) or {"?", "["}.isdisjoint(wide)
    return comparable and fnmatchcase(narrow, wide)
