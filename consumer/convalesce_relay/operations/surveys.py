"""Counts what two sets of rules would do to the same documents."""

import secrets
from collections.abc import Iterable
from typing import NamedTuple

from convalesce_relay.state.layer import Layer, Recipe
from convalesce_rules import MalformedDocument, Rules, Survey


class Surveys(NamedTuple):
    """The counts under the rules in force, and under those that are previewed."""

    now: Survey
    would: Survey
    documents: int
    malformed: int


def survey(documents: Iterable[bytes], now: list[Layer], would: list[Layer]) -> Surveys:
    before, after = Survey(), Survey()
    both = _rules(now, before), _rules(would, after)
    counted = malformed = 0
    for document in documents:
        try:
            for rules in both:
                rules.survey(document)
            counted += 1
        except MalformedDocument:
            malformed += 1
    return Surveys(before, after, counted, malformed)


def _rules(layers: list[Layer], observer: Survey) -> Rules:
    # No fingerprint is shown, so whoever previews needs no key.
    key = secrets.token_hex(32)
    return Recipe.of(layers, key, key, []).build(observer)
