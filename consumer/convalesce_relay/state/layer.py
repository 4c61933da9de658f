"""Describes one source of rules, such as a relay's variables, and combines and compares several.

Each source is called a layer. A sender obeys the strictest of its layers, so no layer can lift what
another restricts.
"""

import secrets
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, Optional

from pydantic import BaseModel, ConfigDict

from convalesce_events.config.environment import variable_name
from convalesce_events.errors import SetupProblem
from convalesce_relay.text import counted
from convalesce_rules import (
    DEFAULT_MASK,
    MASK_ALL,
    Observer,
    Policy,
    PolicyError,
    Rules,
    parse_policy,
)
from convalesce_rules.policy.comparison import newly_crossing

SWITCHES = {
    "gx_send_samples": "row values",
    "send_source": "queries",
    "send_settings": "hosts' variables",
}
"""What each switch withholds when it is false."""
_LISTS = ("mask", "settings_skip")

parsed = lru_cache(maxsize=256)(parse_policy)
# A relay asks the same questions at every step.
_lifted_policies = lru_cache(maxsize=8)(newly_crossing)


class Layer(BaseModel):
    """The rules from one source. None stands for a variable that is unset. A stored format."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True)

    policy: Optional[str] = None
    """The text of a policy file."""
    gx_send_samples: Optional[bool] = None
    send_source: Optional[bool] = None
    send_settings: Optional[bool] = None
    mask: Optional[tuple[str, ...]] = None
    settings_skip: Optional[tuple[str, ...]] = None

    def given(self) -> dict[str, Any]:
        return self.model_dump(exclude_none=True)

    def updated(self, newer: "Layer") -> "Layer":
        return self.model_copy(update=newer.given())

    def with_default_mask(self) -> "Layer":
        return Layer(mask=tuple(sorted(DEFAULT_MASK))).updated(self)

    def assignments(self) -> list[str]:
        """Gives all but the policy as the variables that would ask for it."""
        return [
            f"{variable_name(name)}={str(value).lower() if name in SWITCHES else _listed(value)}"
            for name, value in self.given().items()
            if name != "policy"
        ]


class RulesSpec(NamedTuple):
    """The arguments from which `Rules` are built. Equal specs need no second build."""

    policies: list[Policy]
    settings: Layer
    value_secret: Optional[str]
    settings_secret: Optional[str]
    own_secrets: list[str]

    @classmethod
    def of(
        cls,
        layers: list[Layer],
        value_secret: Optional[str],
        settings_secret: Optional[str],
        own_secrets: list[str],
    ) -> "RulesSpec":
        settings = strictest_settings(layers).with_default_mask()
        return cls(policies(layers), settings, value_secret, settings_secret, own_secrets)

    def build(self, observer: Observer) -> Rules:
        settings = self.settings
        return Rules(
            send_samples=settings.gx_send_samples is not False,
            send_source=settings.send_source is not False,
            send_settings=settings.send_settings is not False,
            settings_skip=settings.settings_skip or (),
            mask=settings.mask or (),
            policies=self.policies,
            value_secret=self.value_secret,
            settings_secret=self.settings_secret,
            own_secrets=self.own_secrets,
            observer=observer,
        )


def counting_rules(layers: list[Layer], observer: Observer) -> Rules:
    """Builds rules whose output is only counted. No fingerprint is shown, so any key will do."""
    key = secrets.token_hex(32)
    return RulesSpec.of(layers, key, key, []).build(observer)


def policies(layers: Iterable[Layer]) -> list[Policy]:
    """Parses the layers' policies. Raises `PolicyError` for one that needs a later release."""
    return [parsed(text) for text in dict.fromkeys(each.policy for each in layers) if text]


def strictest_settings(layers: Iterable[Layer]) -> Layer:
    """Combines all but the policies, which stay apart because each has its own default."""
    found: dict[str, Any] = {}
    for layer in layers:
        for name, value in layer.given().items():
            if name in SWITCHES:
                found[name] = value and found.get(name, True)
            elif name in _LISTS:
                found[name] = tuple(sorted({*value, *found.get(name, ())}))
    return Layer(**found)


def lifted(before: Sequence[Layer], after: Sequence[Layer]) -> list[str]:
    """Gives a line for each thing that could cross under `after`, and cannot under `before`."""
    old, new = strictest_settings(before), strictest_settings(after)
    lines = list(_lifted_policies(*(tuple(policies(each)) for each in (before, after))))
    lines += (
        f"{withheld}: {variable_name(name)}=false is lifted"
        for name, withheld in SWITCHES.items()
        if getattr(old, name) is False and getattr(new, name) is not False
    )
    if kinds := [kind for kind in old.mask or () if kind not in (new.mask or ())]:
        lines.append(f"personal data that CONVALESCE_MASK masks: {', '.join(kinds)}")
    if names := [name for name in old.settings_skip or () if name not in (new.settings_skip or ())]:
        lines.append(f"hosts' variables that CONVALESCE_SETTINGS_SKIP skips: {', '.join(names)}")
    return lines


def needs_fingerprint_key(layers: Iterable[Layer]) -> bool:
    return any(policy.fingerprints for policy in policies(layers))


def require_understood(layers: Sequence[Layer]) -> None:
    """Raises for stored rules that only a later release can follow."""
    try:
        policies(layers)
        if MASK_ALL.issuperset(strictest_settings(layers).mask or ()):
            return
        cause = "CONVALESCE_MASK names an unknown kind"
    except PolicyError as error:
        cause = str(error)
    raise SetupProblem(f"this release does not understand the stored rules ({cause}): upgrade it")


def summary(layers: list[Layer]) -> str:
    """Describes the layers together, in one line."""
    parts = [
        f"a policy of {counted(len(policy.rules), 'rule')}"
        + ("" if policy.default == "send" else f" and default {policy.default}")
        for policy in policies(layers)
    ]
    return ", ".join([*(parts or ["no policy"]), *strictest_settings(layers).assignments()])


def _listed(names: tuple[str, ...]) -> str:
    return ",".join(names) or "none"
