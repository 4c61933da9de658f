"""Reads the rules and keys that this process was given, and follows the files that they are in."""

import contextlib
import logging
from pathlib import Path
from typing import Optional

from convalesce_events.config.environment import read_text_file
from convalesce_events.errors import SettingsError
from convalesce_relay.settings import Config, RelaySettings, read_ingest_key
from convalesce_relay.state.keys import Destination
from convalesce_relay.state.layer import SWITCHES, Layer, parsed
from convalesce_rules import PolicyError, parse_mask

_VARIABLE = "CONVALESCE_POLICY_FILE"
_UNADOPTED = (
    "CONVALESCE_INGEST_KEY_FILE now has a key that the topic is not bound to, so the earlier key "
    "stays in use. If the new key is this team's, run `convalesce-relay adopt` with it"
)

log = logging.getLogger(__name__)


def read_policy(path: str, named_by: str) -> str:
    """Gives the text of a policy file that is valid."""
    text = read_text_file(path, named_by)
    try:
        parsed(text)
    except PolicyError as error:
        raise SettingsError(f"{named_by} {path}: {error}") from None
    return text


class OwnLayer:
    """The rules in this process's variables and policy file."""

    def __init__(self, settings: RelaySettings) -> None:
        path = settings.policy_file
        skip = tuple(sorted(settings.settings_skip)) if settings.is_set("settings_skip") else None
        self.layer = Layer(
            policy=read_policy(path, _VARIABLE) if path else None,
            mask=_mask(settings.mask),
            settings_skip=skip,
            **{name: getattr(settings, name) for name in SWITCHES if settings.is_set(name)},
        )
        self.problem: Optional[str] = None
        """Why the policy file cannot be used as it is now."""
        # A pipe can be read only once.
        self._watched = path if path and Path(path).expanduser().is_file() else None
        self._last_seen: tuple[Optional[str], Optional[str]] = (self.layer.policy, None)

    def watches(self, path: Path) -> bool:
        watched = self._watched
        return watched is not None and Path(watched).expanduser().samefile(path.expanduser())

    def reread(self, at_once: bool) -> None:
        """Reads the policy file again, and uses it if it has been edited.

        Unless `at_once`, an edit counts only when it is seen twice, since a half-written file can
        be a valid policy.
        """
        if self._watched is None:
            return
        before = self._last_seen
        try:
            self._last_seen = read_policy(self._watched, _VARIABLE), None
        except SettingsError as error:
            self._last_seen = None, str(error)
        if self._last_seen != before and not at_once:
            return
        text, problem = self._last_seen
        if problem and problem != self.problem:
            log.error("the last good policy stays in force: %s", problem)
        self.problem = problem
        self.layer = self.layer.updated(Layer(policy=text))


class OwnIngestKey:
    """The ingest key in use. A new key in its file takes over once the topic is bound to it."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._in_use = self.in_file = read_ingest_key(config)
        self.warning: Optional[str] = None

    def reread(self) -> None:
        # A file that is being rewritten is empty for a moment.
        with contextlib.suppress(SettingsError):
            self.in_file = read_ingest_key(self._config)

    def choose(self, destination: Destination, endpoint: str) -> str:
        old_works = destination.admits(endpoint, self._in_use)
        if destination.admits(endpoint, self.in_file) or not old_works:
            if old_works and self.in_file != self._in_use:
                log.info("now using the new key in CONVALESCE_INGEST_KEY_FILE")
            self._in_use, self.warning = self.in_file, None
        elif self.warning is None:
            log.warning(_UNADOPTED)
            self.warning = _UNADOPTED
        return self._in_use


def _mask(text: Optional[str]) -> Optional[tuple[str, ...]]:
    try:
        return None if text is None else tuple(sorted(parse_mask(text)))
    except ValueError as error:
        raise SettingsError(f"CONVALESCE_MASK is not valid: {error}") from None
