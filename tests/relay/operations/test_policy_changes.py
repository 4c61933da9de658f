"""The commands that change the stored rules, and what they and `status` say of running relays."""

import json

from confluent_kafka import Consumer

from convalesce_relay.operations.policy_changes import PolicyChanges
from convalesce_relay.operations.relays import Group, Member, Relays, find_relays
from convalesce_relay.state.reports import RelayReport, recent_reports
from tests.support.events import make_document, make_event
from tests.support.state import (
    FINGERPRINT_STATE,
    HIDE_OTHER,
    HIDE_STATE,
    VALUE,
    WITHHELD,
    apply,
    failing_values,
    policy_file,
    rule,
    stored,
)
from tests.support.waiting import wait_for


def policy(pipeline, *arguments, code=0):
    done = pipeline.run("policy", *arguments, INGEST_KEY=None)
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout + done.stderr


def next_result(pipeline):
    count = len(pipeline.receiver.observations)
    pipeline.publish([make_event(make_document([VALUE]))])
    return failing_values(pipeline.received(count + 1)[-1])


def start_relay(pipeline, **settings):
    relay = pipeline.start("run", **settings)
    wait_for(lambda: any(r.partitions for r in recent_reports(stored(pipeline).log)), "a report")
    return relay


def test_loosening_needs_yes_and_rollback_returns_to_earlier_rules(pipeline):
    assert "no earlier rules" in policy(pipeline, "rollback", code=2)
    apply(pipeline, HIDE_STATE)
    looser = policy_file(pipeline, HIDE_OTHER)
    refusal = policy(pipeline, "apply", looser, code=2)
    assert ("column=state values=count" in refusal, "--yes" in refusal) == (True, True)
    assert stored(pipeline).revision().number == 1
    assert "No relay has reported" in policy(pipeline, "apply", looser, "--yes")

    apply(pipeline, HIDE_OTHER)
    refused = pipeline.run("policy", "rollback", "--json")
    assert refused.returncode == 2
    assert json.loads(refused.stdout)["looser"] == [
        "values hidden until now by the rule column=other values=count"
    ]
    back = json.loads(policy(pipeline, "rollback", "--yes", "--json"))
    assert (back["revision"], back["command"]) == (4, "policy rollback")
    assert back["applied"] == {"policy": HIDE_STATE}
    policy(pipeline, "rollback", "0", "--yes")
    assert "+ column=other" in policy(pipeline, "rollback", "2")
    assert "no revision 9" in policy(pipeline, "rollback", "9", code=2)


def test_a_change_without_yes_lifts_nothing_that_was_stored_while_it_was_judged(pipeline):
    apply(pipeline, HIDE_OTHER)
    slow, both = PolicyChanges(stored(pipeline)), HIDE_OTHER + rule(column="salary")
    proposal = slow.apply(both)
    assert proposal.lifted == []
    apply(pipeline, HIDE_OTHER + HIDE_STATE)
    rules = slow.store(proposal, confirmed=False).rules
    assert (rules.applied, rules.policies) == (both, (HIDE_OTHER + HIDE_STATE,))


def test_going_on_without_lost_rules_needs_yes(pipeline):
    apply(pipeline, HIDE_STATE)
    pipeline.delete_topic(pipeline.state_topic)
    path = policy_file(pipeline, HIDE_STATE)
    assert "lost or unreadable" in policy(pipeline, "apply", path, code=2)
    assert "Stored revision 2" in policy(pipeline, "apply", path, "--yes")


def test_a_relays_looser_settings_are_shown_and_then_accepted(pipeline):
    assert "start one" in policy(pipeline, "accept", code=2)
    pipeline.drain(POLICY_FILE=policy_file(pipeline, HIDE_STATE))
    start_relay(pipeline)
    assert next_result(pipeline) == WITHHELD
    status = pipeline.run("status").stdout
    assert ("revision 1" in status, "policy accept" in status) == (True, True), status
    assert "column=state values=count" in policy(pipeline, "accept", code=2)
    assert "1 of 1 running relay reported it." in policy(pipeline, "accept", "--yes")
    assert next_result(pipeline) == [VALUE]
    [relay] = json.loads(pipeline.run("status", "--json").stdout)["relays"]
    assert (relay["revision"], relay["hold"], relay["looser"]) == (2, None, [])
    assert "1 of 1 running relay" in policy(pipeline, "rollback")
    assert next_result(pipeline) == WITHHELD


def test_accept_goes_by_the_running_relays_when_a_later_one_has_gone(pipeline):
    start_relay(pipeline, SEND_SOURCE="false")
    called_off = pipeline.start("run", POLICY_FILE=policy_file(pipeline, HIDE_STATE))
    called_off.wait_for_output("rules in force: revision 2")
    assert called_off.stop() == 0
    accepted = json.loads(policy(pipeline, "accept", "--yes", "--json"))
    assert accepted["changes"] == ["- column=state values=count"]
    assert accepted["run"] == {"send_source": False}


def test_a_policy_that_fingerprints_is_refused_while_a_relay_has_no_key(pipeline):
    path, keyless = policy_file(pipeline, FINGERPRINT_STATE), start_relay(pipeline)
    assert "CONVALESCE_FINGERPRINT_KEY" in policy(pipeline, "apply", path, "--yes", code=2)
    assert next_result(pipeline) == [VALUE]
    assert keyless.stop() == 0
    assert "a relay without CONVALESCE_FINGERPRINT_KEY holds" in policy(pipeline, "apply", path)
    pipeline.start("run")
    wait_for(lambda: recent_reports(stored(pipeline).log), "the new relay's report")
    assert "Holding: the policy fingerprints" in pipeline.run("status").stdout


def test_status_check_and_apply_name_a_member_that_does_not_report(pipeline):
    settings = {"group.id": pipeline.group, "client.id": "an-old-relay"}
    member = Consumer({"bootstrap.servers": pipeline.bootstrap, **settings})
    member.subscribe([pipeline.topic])
    wait_for(lambda: member.poll(0.1) or find_relays(stored(pipeline)).silent, "it to join")
    for command in (["status"], ["check"], ["policy", "apply", policy_file(pipeline, HIDE_STATE)]):
        assert "not reporting: an-old-relay at" in pipeline.run(*command).stdout
    member.close()


def test_a_report_counts_unless_its_group_is_known_to_have_lost_that_member():
    alive, killed, starting = (
        RelayReport(id=name, name=name, release="1", group="g", member_id=member_id)
        for name, member_id in [("alive", "m1"), ("killed", "m2"), ("starting", None)]
    )
    members = [Member("c", "h", [], name) for name in ("m1", "m3")]
    reports = [alive, killed, starting]
    assert Relays.of(reports, {"g": Group(members, True)}) == ([alive, starting], members[1:])
    for unsure in (None, Group(members, is_stable=False)):
        assert Relays.of(reports, {"g": unsure}) == (reports, [])
