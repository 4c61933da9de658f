"""The `policy` commands."""

import json

import pytest

from convalesce_events.sealing import Sealer, generate_keys
from convalesce_relay import wiring
from convalesce_relay.operations import policy_history
from convalesce_relay.operations.policy_changes import PolicyChanges
from convalesce_relay.operations.policy_diff import PolicyDiff
from convalesce_relay.selection import Filters, Selection
from convalesce_relay.state.layer import Layer
from convalesce_relay.state.topic_state import TopicState
from tests.support.events import make_document, make_event
from tests.support.state import (
    FINGERPRINT_STATE,
    HIDE_OTHER,
    HIDE_STATE,
    VALUE,
    apply,
    connect,
    policy_file,
    rule,
    stored,
)


def event(asset, column, values, **fields):
    document = make_document(values, asset=asset)
    [result] = document["payload"]["kwargs"]["validation_result_suite"]["results"]
    result["expectation_config"]["type"] = "expect_column_values_to_be_unique"
    result["expectation_config"]["kwargs"] = {"column": column}
    return make_event(document, **fields)


def policy(pipeline, *arguments, code=0, **settings):
    done = pipeline.run("policy", *arguments, **{"INGEST_KEY": None, **settings})
    assert done.returncode == code, done.stderr
    return done.stdout + done.stderr


def objects(output):
    return [json.loads(line) for line in output.splitlines()]


def previewed(pipeline, text):
    config, cluster = connect(pipeline)
    parts = wiring.event_reader(config, cluster), wiring.keyring(config)
    return PolicyDiff(TopicState(config, cluster), *parts).run(
        text, Selection(None, None, Filters())
    )


def test_a_preview_lists_what_would_change_with_no_value_and_stores_nothing(pipeline):
    public, private = generate_keys()
    note = event("users", "note\x1b[2J", [f"{VALUE} ann@example.com", "b"], sealer=Sealer(public))
    others = [event("users", "salary", [1]), event("users", "plain", [1]), b"junk"]
    pipeline.publish([*[event("orders", "state", [VALUE, VALUE])] * 3, note, *others])
    apply(pipeline, rule(column="salary"))
    path = policy_file(pipeline, FINGERPRINT_STATE + rule(content="email"))
    before = len(pipeline.records(pipeline.state_topic))

    output = policy(pipeline, "diff", path, "--since", "1h", SEAL_PRIVATE_KEYS=private)
    rows = [line.split() for line in output.splitlines() if line.startswith("warehouse/")]
    assert rows == [
        ["warehouse/orders", "state", "6", "sent", "fingerprinted", "tighter"],
        ["warehouse/users", r"note\x1b[2J", "<email>", "1", "sent", "masked", "tighter"],
        ["warehouse/users", "salary", "1", "withheld", "sent", "looser"],
    ]
    assert "2 columns would show less, and 1 column would show MORE." in output
    assert "1 record that cannot be read" in output
    assert (VALUE in output, "ann@" in output) == (False, False)
    assert len(pipeline.records(pipeline.state_topic)) == before
    assert pipeline.receiver.observations == []
    assert "CONVALESCE_SEAL_PRIVATE_KEYS" in policy(pipeline, "diff", path, code=1)


def test_a_rule_that_matches_nothing_is_named_with_the_nearest_names(pipeline):
    path = policy_file(pipeline, HIDE_STATE + rule(column="emial"))
    assert "was not tried" in policy(pipeline, "diff", path, code=3)
    pipeline.publish([event("orders", "state", [1]), event("users", "Email", [1])])
    _, unmatched, summary = objects(policy(pipeline, "diff", path, "--json", code=3))
    assert (unmatched["line"], unmatched["nearest"]) == (4, {"column": ["Email"]})
    assert summary == {"type": "summary", "revision": 0, "events": 2, "unreadable": 0}

    rules = [rule(asset="user", column="email"), rule(asset="users", column="state")]
    found = previewed(pipeline, "".join([*rules, rule(content="iban"), rule("send", column="e*")]))
    assert [each.nearest for each in found.unmatched] == [{"asset": ["users"]}, {}, {}]


def test_a_preview_keeps_the_relays_layer_unless_the_file_is_theirs(pipeline):
    pipeline.publish([event("orders", "state", [1]), event("orders", "other", [1])])
    state = stored(pipeline)
    state.store(state.revision().next_change("run", Layer(policy=HIDE_STATE)))
    assert [row.column for row in previewed(pipeline, HIDE_OTHER).changed] == ["other"]
    path = policy_file(pipeline, HIDE_OTHER)
    rows = objects(policy(pipeline, "diff", path, "--json", POLICY_FILE=path))[:-1]
    assert [(r["column"], r["change"]) for r in rows] == [("other", "tighter"), ("state", "looser")]


def test_a_key_inside_a_cell_is_previewed_against_what_becomes_of_the_cell(pipeline):
    cells = {"user": {"email": VALUE}, "doc": f'{{"email": "{VALUE}"}}', "log": f"email={VALUE}"}
    pipeline.publish([event("users", column, [cell]) for column, cell in cells.items()])

    def changes(text):
        return [(row.column, row.now, row.would) for row in previewed(pipeline, text).changed]

    # A cell of text is treated whole, so that its own column changes too.
    keys = ["doc", "doc.email", "log", "log.email", "user.email"]
    text = rule("shape", column="email")
    assert changes(text) == [(key, {"send": 1}, {"shape": 1}) for key in keys]
    apply(pipeline, text)
    assert changes("# none") == [(key, {"shape": 1}, {"send": 1}) for key in keys]


def test_a_real_checkpoints_other_columns_do_not_change(pipeline):
    document = make_document(["a", "a"])
    [result] = document["payload"]["kwargs"]["validation_result_suite"]["results"]
    result["result"]["partial_unexpected_counts"] = [{"value": "a", "count": 2}]
    pipeline.publish([make_event(document), event("orders", "other", [1])])
    assert [row.column for row in previewed(pipeline, HIDE_OTHER).changed] == ["other"]


def test_apply_and_clear_say_what_changed_and_every_revision_can_be_shown(pipeline):
    policy(pipeline, "apply", policy_file(pipeline, "# why\n" + HIDE_STATE))
    output = policy(
        pipeline, "apply", policy_file(pipeline, 'default = "shape"\n' + HIDE_OTHER), "--yes"
    )
    assert output.splitlines()[3:-1] == [
        "  - column=state values=count",
        "  + default=shape",
        "  + column=other values=count",
    ]
    shown = policy(pipeline, "show")
    assert 'column = "other"' in shown
    assert "Masked in every text by default: credentials, card, " in shown
    assert "- default=shape" in policy(pipeline, "clear")
    [first] = objects(policy(pipeline, "show", "1", "--json"))
    assert first["applied"] == {"policy": "# why\n" + HIDE_STATE}
    history = objects(policy(pipeline, "history", "--json"))
    assert [(each["revision"], each["command"], "@" in each["author"]) for each in history] == [
        (1, "policy apply", True),
        (2, "policy apply", True),
        (3, "policy clear", True),
    ]
    assert "no revision 4" in policy(pipeline, "show", "4", code=2)


@pytest.mark.parametrize(
    ("selector", "spelling"), [("^email.*$", "email*"), ("email, phone", '["email", "phone"]')]
)
def test_a_broken_policy_is_refused_with_its_line_and_changes_nothing(pipeline, selector, spelling):
    path = policy_file(pipeline, HIDE_STATE + rule(column=selector))
    output = policy(pipeline, "apply", path, code=2)
    assert ("line 5" in output, spelling in output) == (True, True), output
    assert stored(pipeline).revision().number == 0


def test_of_two_policies_applied_at_once_one_is_in_force_and_both_are_kept(pipeline):
    first, second = (PolicyChanges(stored(pipeline)) for _ in range(2))
    proposals = first.apply(HIDE_STATE), second.apply(HIDE_OTHER)
    loser, winner = first.store(proposals[0]), second.store(proposals[1])
    assert (loser.change.number, winner.change.number) == (1, 1)
    assert stored(pipeline).revisions()[1:] == [loser, winner]
    assert (loser.number, winner.number) == (1, 2)
    first.state.read()
    assert "Revision 2 came just after" in policy_history.notes_after(first.state, loser, False)[0]


def test_a_long_range_is_counted_whole(pipeline):
    padding = "x " * 10_000
    pipeline.publish([event("orders", "state", [padding])] * 400 + [event("users", "other", [1])])
    found = previewed(pipeline, HIDE_STATE + HIDE_OTHER)
    assert [row.would for row in found.changed] == [{"count": 400}, {"count": 1}]
    assert (found.events, found.unmatched) == (401, [])
