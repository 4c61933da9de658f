"""Finds variables that look like ours and are not, and says which one each resembles.

Such a *near miss* stops a command. A host must go on, so it guesses what was meant, and a guess
may withhold values or spool results but never drops one.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Optional

from convalesce_events.config.environment import (
    FILE_BACKED,
    PREFIX,
    REGISTRY_VARIABLES,
    SERVICE_LINK,
    Variables,
    read_variables,
    variable_name,
)
from convalesce_events.config.fields import SWITCH_WORDS
from convalesce_events.config.settings import (
    GatewaySettings,
    HostSettings,
    RelaySettings,
    own_secrets,
)
from convalesce_events.errors import SettingsError
from convalesce_events.sealing import is_public_key

_KNOWN = {
    *GatewaySettings.declared(),
    *RelaySettings.declared(),
    *REGISTRY_VARIABLES,
    *(f"{name}_file" for name in FILE_BACKED),
    "kafka_bootstrap_servers",
    "kafka_config_file",
    "api_key",  # the published plugin's, which we only mask
}
# However the rest is spelt, a name with one of these was meant to withhold something, or to
# keep results from a default place.
_HINTS = {
    "(host|local).*(polic|rules)|(polic|rules).*host": "host_policy_file",
    "polic|rules": "policy_file",
    "sample|redact|send_(value|row)": "gx_send_samples",
    "send_(sql|quer)": "send_source",
    "mask|pii": "mask",
    "private_key": "seal_private_keys",
    "seal|pubkey": "seal_public_key",
    "skip|settings_": "settings_skip",
    "fingerprint": "fingerprint_key",
    "(^|_)dry": "dry_run",
    "disable": "enabled",
    "topic_name": "topic",
    "(spool|outbox)(_dir|_path|_folder|$)": "spool_dir",
    "(api|base|ingest)_url": "endpoint",
    "gateway(_endpoint|_address|_uri|$)": "gateway_url",
}
# A name like one of these counts as a near miss whatever other words it has.
_PRIVACY_SETTINGS = (
    *("gx_send_samples", "send_source", "send_settings", "settings_skip", "mask"),
    *("policy_file", "host_policy_file", "seal_", "fingerprint_key"),
)
# With the words of our own names, these do not make a name another tool's.
_OUR_WORDS = {
    *(word for name in _KNOWN for word in name.split("_")),
    *("relay", "emit", "action", "is", "mode", "disable", "name", "outbox", "path", "folder"),
    *("base", "address", "uri", "seconds"),
}
# What a host withholds when it was perhaps meant to seal, and has no key to do so.
_INSTEAD_OF_SEALING = ("host_policy_file", "send_settings")
_SIMILARITY = 0.8
# A variable's name as its prefix and the rest. It allows a slip in the prefix, and in the
# `CUSTOMER_` that AWS Glue puts before it: `convalese_topic` gives `convalese` and `topic`.
_PARTS = r"\s*(?:c[ou]+st[a-z]{1,4}r[_.-]*)?([a-z]{8,12}?)(?:(?<=convalesce)|[_.-])[_.-]*(.+)"


class UnknownName:
    """A variable that we do not read, though its name starts like ours."""

    def __init__(self, variable: str, resembles: Optional[str]) -> None:
        self.variable = variable
        # Without the prefix, and in lower case. None if it is not a near miss.
        self.resembles = resembles

    def stands_for(self, variables: Variables) -> Optional[str]:
        """Names the setting that a host must count as unreadable because of this one."""
        name = self.resembles or ""
        name = name.removesuffix("_file") if name.removesuffix("_file") in FILE_BACKED else name
        setting = HostSettings.declared().get(name)
        # Beside the real variable, a near miss still withholds, but costs no result.
        withholds = setting and setting.withholding and name not in ("enabled", "dry_run")
        return name if name and (withholds or name not in variables) else None

    @property
    def advice(self) -> str:
        shown = ascii(self.variable)[1:-1]
        if self.resembles is None:
            return f"{shown} is not read: remove it"
        return f"{shown} is not read: did you mean {variable_name(self.resembles)}? Rename it"


class NearMisses:
    """What a host makes of the unknown names in its environment."""

    def __init__(self, environ: Mapping[str, str], variables: Variables) -> None:
        # The advice for each setting that must count as unreadable, by the setting's name.
        self.unreadable: dict[str, str] = {}
        # Why results must be spooled, if a name may have been meant to switch publishing off.
        self.pause = ""
        # A whole public key that stands under a name like the seal key's.
        self.seal_public_key = ""
        # The values that may be secrets of ours.
        self.secrets: list[str] = []
        self.warnings: list[str] = []
        for unknown in unknown_names(environ):
            self._guess(unknown, environ[unknown.variable].strip(), variables)

    def _guess(self, unknown: UnknownName, value: str, variables: Variables) -> None:
        self.secrets += own_secrets({unknown.resembles or "": value})
        name, advice = unknown.stands_for(variables), unknown.advice
        if name in ("enabled", "dry_run"):
            on_stops = name == "dry_run" or "disab" in unknown.variable.lower()
            if SWITCH_WORDS.get(value.lower(), on_stops) == on_stops:
                self.pause = f"{advice}; until then nothing is published"
            else:
                self.warnings.append(advice)
        elif name == "seal_public_key" and is_public_key(value):
            self.seal_public_key = value
            self.warnings.append(f"{advice}; until then results are sealed to its key")
        elif name == "seal_public_key":
            self.unreadable.update(dict.fromkeys(_INSTEAD_OF_SEALING, advice))
        elif name:
            self.unreadable[name] = advice
        else:
            self.warnings.append(advice)


def may_be_ours(environ: Mapping[str, str]) -> dict[str, str]:
    """Picks out, quickly, each variable that is ours or could be meant as ours."""
    return {name: environ.get(name, "") for name in _candidates(tuple(environ))}


def unknown_names(environ: Mapping[str, str]) -> list[UnknownName]:
    """Lists the variables that are set, look like ours, and are not read."""
    given = (name for name, value in may_be_ours(environ).items() if value.strip())
    return list(filter(None, map(_judge, given)))


def read_variables_strictly(environ: Mapping[str, str]) -> dict[str, str]:
    """Reads our variables for a command, which must not run on with a setting ignored."""
    if near_misses := [unknown.advice for unknown in unknown_names(environ) if unknown.resembles]:
        raise SettingsError("; ".join(near_misses))
    return read_variables(environ)


@lru_cache(maxsize=1)
def _candidates(names: tuple[str, ...]) -> list[str]:
    # One slip in the prefix leaves at least one of its halves whole.
    return [name for name in names if "conv" in name.lower() or "lesce" in name.lower()]


def _judge(variable: str) -> Optional[UnknownName]:
    """Describes a variable that looks like ours but is not read. Gives None for any other."""
    for name in read_variables({variable: "set"}):
        # Kafka's names are librdkafka's to judge.
        if name in _KNOWN or name.startswith("kafka_"):
            return None
    parts = re.fullmatch(_PARTS, variable.lower())
    if (
        not parts
        or not _nearest(parts[1], [PREFIX.lower()])
        or re.fullmatch(SERVICE_LINK, parts[2])
    ):
        return None
    resembles = _resembled(parts[2])
    return UnknownName(variable, resembles) if resembles or PREFIX in variable else None


def _resembled(name: str) -> Optional[str]:
    """Gives the setting that an unknown name was probably meant to be."""
    first, _, rest = name.partition("_")
    if rest and _nearest(first, ["kafka"]):
        return f"kafka_{rest}"
    hinted = (known for hint, known in _HINTS.items() if re.search(hint, name))
    known = _nearest(name, _KNOWN) or next(hinted, None)
    return None if known is None or _is_another_tools(name, known) else known


def _is_another_tools(name: str, known: str) -> bool:
    """Tells a name such as DBT_ENABLED, which adds a foreign word to one of ours, from a slip."""
    words = re.findall("[a-z0-9]{2,}", name)
    return (
        not known.startswith(_PRIVACY_SETTINGS)
        and len(words) > len(known.split("_"))
        and "".join(words) != known.replace("_", "")
        and any(not _nearest(word, _OUR_WORDS) for word in words)
    )


def _nearest(name: str, candidates: Iterable[str]) -> Optional[str]:
    """Gives the closest spelling, or one with the same letters in another order."""
    from difflib import get_close_matches  # Most hosts have no unknown name.

    by_letters = {known.replace("_", ""): known for known in candidates}
    letters = "".join(filter(str.isalnum, name))
    close = get_close_matches(letters, by_letters, n=1, cutoff=_SIMILARITY)
    close += [known for known in by_letters if sorted(known) == sorted(letters)]
    # In a short name, one wrong letter is already a large share.
    alike = (known for known in by_letters if len(known) == len(letters))
    close += [known for known in alike if sum(map(str.__ne__, known, letters)) == 1]
    return by_letters[close[0]] if close else None
