import json
import re
from unittest.mock import Mock

import pytest
from confluent_kafka import TopicPartition

from convalesce_events.errors import SetupProblem
from convalesce_events.sealing import generate_keys
from convalesce_relay.operations.relays import describe_group
from tests.support.events import make_event
from tests.support.state import apply
from tests.support.waiting import wait_for


def checked(pipeline, *arguments, **settings):
    done = pipeline.run("check", "--json", *arguments, **settings)
    report = json.loads(done.stdout)
    assert done.returncode == (0 if report["ok"] else 1)
    return {each["check"]: f"{each['result']} {each['detail']}" for each in report["checks"]}


def test_check_gives_one_answer_on_the_policy_and_reads_a_hosts_own(pipeline, tmp_path):
    apply(pipeline, '[[rule]]\ncolumn = "email"\nvalues = "count"\n')
    (tmp_path / "host.toml").write_text("[[rule")
    lines = pipeline.run("check", HOST_POLICY_FILE=tmp_path / "host.toml").stdout
    assert ("a policy of 1 rule" in lines, "no policy" in lines) == (True, False)
    assert re.search("fail +settings .*CONVALESCE_HOST_POLICY_FILE", lines)


def test_an_invalid_setting_is_explained_once(bare_pipeline):
    gateway = {"GATEWAY_URL": bare_pipeline.receiver.endpoint, "GATEWAY_TOKEN": "two words"}
    done = bare_pipeline.run("check", "--role", "host", **gateway)
    assert (done.returncode, done.stdout.count("CONVALESCE_GATEWAY_TOKEN")) == (1, 1)


def test_a_switched_host_that_still_has_its_ingest_key_is_checked_as_a_host(pipeline):
    done = pipeline.run("check", GROUP=None, INGEST_KEY="no-longer-valid")
    assert done.returncode == 0, done.stdout
    assert "checking as host (" in done.stdout


def test_created_topics_have_the_documented_limits_and_pass_the_check(bare_pipeline):
    pipeline = bare_pipeline
    assert "topics create" in checked(pipeline)["topic"]
    assert pipeline.run("topics", "create").stdout.count("Created") == 4
    assert pipeline.run("topics", "create").stdout.count("exists") == 4
    findings = checked(pipeline)
    assert all(finding.startswith("ok") for finding in findings.values()), findings
    assert "12 partitions, records up to 8,388,608 bytes, kept 30 days" in findings["topic"]
    assert "kept for ever" in findings["dead letters"]
    assert {"outbox", "policy", "ingest key"} <= set(findings)


def test_check_names_every_fix_in_one_go(pipeline):
    findings = checked(
        pipeline,
        INGEST_KEY="wrong",
        GX_SEND_SAMPLE="false",
        POLICY_FILE=pipeline.folder / "absent.toml",
        SEAL_PUBLIC_KEY=generate_keys()[0],
        SEAL_PRIVATE_KEYS=generate_keys()[1],
        SPOOL_DIR=__file__,
    )
    assert re.match("fail .*did you mean CONVALESCE_GX_SEND_SAMPLES", findings["names"])
    assert re.match("fail .*CONVALESCE_INGEST_KEY", findings["ingest key"])
    assert re.match("fail .*CONVALESCE_POLICY_FILE", findings["policy"])
    assert re.match("fail .*has no match", findings["keys"])
    assert re.match("fail .*CONVALESCE_SPOOL_DIR", findings["outbox"])
    assert re.match("warn .*retention.ms", findings["dead letters"])


def test_a_host_is_not_asked_for_an_ingest_key(pipeline):
    findings = checked(pipeline, INGEST_KEY=None, GROUP=None)
    assert "ingest key" not in findings
    assert findings["outbox"].startswith("ok")


@pytest.mark.parametrize("name", ["MASK", "LABELS"])
def test_a_hosts_bad_mask_or_labels_fail_the_check(pipeline, name):
    findings = checked(pipeline, "--role", "host", **{name: "emails"})
    assert findings["settings"].startswith(f"fail CONVALESCE_{name} is not valid")


def test_status_follows_the_work(bare_pipeline):
    pipeline = bare_pipeline.create_topics(partitions=2)
    pipeline.publish([make_event(), make_event(), b"bad"])
    before = json.loads(pipeline.run("status", "--json").stdout)
    assert (before["lag"], before["members"], before["dead_letters"]) == (3, [], 0)
    assert [each["lag"] for each in before["partitions"]] == [3, 0]
    assert 0 < before["oldest_waiting_seconds"] < 120
    done = pipeline.run("status", "--max-lag", "2")
    assert (done.returncode, "Lag: 3 events" in done.stdout) == (3, True)
    assert re.match("warn .*start `convalesce-relay run`", checked(pipeline)["group"])

    pipeline.start("run")
    wait_for(lambda: pipeline.committed() == 3, "the commit")
    after = json.loads(pipeline.run("status", "--json").stdout)
    assert (after["lag"], after["oldest_waiting_seconds"], after["dead_letters"]) == (0, None, 1)
    assert [member["partitions"] for member in after["members"]] == [[0, 1]]
    assert re.match("warn .*1 relay running, 1 dead letter", checked(pipeline)["group"])


@pytest.mark.needs_client("2.15.1")
def test_status_knows_the_relays_place_after_the_groups_offsets_have_expired(pipeline):
    pipeline.publish([make_event(), make_event()])
    pipeline.drain()
    pipeline.admin.delete_consumer_groups([pipeline.group])[pipeline.group].result(60)
    pipeline.publish([make_event(), make_event(), make_event()])
    for deletion in pipeline.admin.delete_records([TopicPartition(pipeline.topic, 0, 3)]).values():
        deletion.result(60)
    [found] = json.loads(pipeline.run("status", "--json").stdout)["partitions"]
    assert (found["committed"], found["lag"], found["lost_to_retention"]) == (None, 2, 1)


def test_check_and_status_show_the_stored_rules_and_another_teams_key_fails(pipeline):
    pipeline.publish([make_event()])
    pipeline.drain(GX_SEND_SAMPLES="false")
    stored = json.loads(pipeline.run("status", "--json").stdout)["stored"]
    assert (stored["revision"], stored["endpoint"]) == (1, pipeline.receiver.endpoint)
    assert "SEND_SAMPLES=false" in stored["rules"]
    findings = checked(pipeline, INGEST_KEY="another-teams-key")
    assert re.match("ok .*SEND_SAMPLES=false", findings["rules"])
    assert re.match("fail .*convalesce-relay adopt", findings["destination"])


def test_a_coordinator_that_is_away_is_not_asked_to_describe_the_group():
    cluster = Mock(**{"committed.side_effect": SetupProblem("away")})
    assert describe_group(cluster, "group", "topic") is None
    cluster.describe_group.assert_not_called()
