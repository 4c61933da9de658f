"""Puts revisions of the rules into words and into JSON."""

from typing import Any

from convalesce_relay.state.keys import FINGERPRINT_KEY_RECORD
from convalesce_relay.state.layer import Layer, needs_fingerprint_key, policies, summary
from convalesce_relay.state.revisions import UNCONFIRMED, Change, Revision, StoredRules
from convalesce_relay.state.stored import StoredState
from convalesce_relay.text import moment
from convalesce_rules import PolicyError


def history(state: StoredState) -> list[dict[str, Any]]:
    revisions = state.revisions()
    return [_described(before, after) for before, after in zip(revisions, revisions[1:])]


def as_json(state: StoredState, revision: Revision) -> dict[str, Any]:
    earlier = [each for each in state.revisions() if each.number < revision.number]
    return _described(earlier[-1] if earlier else revision, revision)


def rows(described: dict[str, Any]) -> list[tuple[object, ...]]:
    """Gives a revision as table rows, one for each change."""
    time = moment(described["time"])
    first, *rest = described["changes"] or ["none" if time else "cannot be read by this release"]
    head = (described["revision"], time, described["author"], described["command"], first)
    return [head, *(("", "", "", "", line) for line in rest)]


def origin(revision: Revision) -> str:
    change = revision.change
    if change is None:
        return "cannot be read by this release" if revision.number else "nothing has been stored"
    return f"`{_command(change)}` by {change.author}, {moment(change.time)}"


def notes_after(state: StoredState, revision: Revision, relays_run: bool) -> list[str]:
    """Gives what an operator who has just stored a revision might not expect."""
    notes, latest, change = [], state.revision(), revision.change
    if change and change.supersedes:
        notes.append("Senders now go on without what the lost or unreadable revisions hid.")
    if revision.key.endswith(UNCONFIRMED) and change and change.number < revision.number:
        notes.append(
            f"Revision {revision.number - 1} came just before. What it added stays in force, "
            "until `convalesce-relay policy accept`."
        )
    if latest.rules.applied != revision.rules.applied:
        notes.append(f"Revision {latest.number} came just after, and has replaced it.")
    elif latest.rules.differs(revision.rules):
        notes.append(
            f"A running relay has added its own rules again, in revision {latest.number}. To be "
            "rid of them, restart it without them and run `convalesce-relay policy accept`."
        )
    added = latest.rules.model_copy(update={"applied": None})
    if added.differs(StoredRules()):
        brief = summary([added.settings, *added.layers[2:]]).removeprefix("no policy, ")
        notes.append(
            f"What relays were given applies too: {brief}. See `convalesce-relay policy show`."
        )
    key_is_known = relays_run or state.log.get(FINGERPRINT_KEY_RECORD)
    if needs_fingerprint_key(revision.rules.layers) and not key_is_known:
        notes.append("It fingerprints values: a relay without CONVALESCE_FINGERPRINT_KEY holds.")
    return notes


def _described(before: Revision, after: Revision) -> dict[str, Any]:
    changes = []
    for old, new in zip(_statements(before.rules), _statements(after.rules)):
        changes += [f"- {line}" for line in old if line not in new]
        changes += [f"+ {line}" for line in new if line not in old]
    change, rules = after.change, after.rules
    newest_file = Layer(policy=rules.policies[-1] if rules.policies else None)
    return {
        "revision": after.number,
        "time": change and change.time,
        "author": change and change.author,
        "command": change and _command(change),
        "changes": changes,
        "applied": Layer(policy=rules.applied).given(),
        "run": rules.settings.updated(newest_file).given(),
        "added_policies": rules.policies,
    }


def _command(change: Change) -> str:
    return "run" if change.command == "run" else f"policy {change.command}"


def _statements(rules: StoredRules) -> tuple[list[str], list[str]]:
    """Gives a line for each rule of the applied policy, and for each that relays added."""
    added = [line for text in rules.policies for line in _policy_lines(text)]
    return _policy_lines(rules.applied or ""), [
        *dict.fromkeys(added),
        *rules.settings.assignments(),
    ]


def _policy_lines(text: str) -> list[str]:
    lines = []
    try:
        for policy in policies([Layer(policy=text)]):
            lines += [] if policy.default == "send" else [f"default={policy.default}"]
            lines += map(str, policy.rules)
    except PolicyError:
        lines.append("a policy that this release does not understand")
    return lines
