import json
import re
import signal
import socket
import time
import urllib.error
import urllib.request
from collections import Counter
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from convalesce_relay.telemetry.health import RulesStatus, Snapshot
from convalesce_relay.telemetry.metrics import Metrics, SnapshotCollector
from convalesce_relay.telemetry.server import serve
from convalesce_relay.text import printable
from devtools.kafka import free_port
from tests.support.events import make_event
from tests.support.state import stored
from tests.support.waiting import wait_for

ROOT = Path(__file__).parents[3]


def get(port, path, host="127.0.0.1"):
    try:
        response = urllib.request.urlopen(f"http://{host}:{port}{path}")
    except urllib.error.HTTPError as error:
        response = error
    return response.status, response.read().decode()


def samples(port):
    return {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(get(port, "/metrics")[1])
        for sample in family.samples
    }


def test_metrics_health_and_json_logs_through_a_hold(pipeline):
    port = free_port()
    pipeline.publish([make_event(), make_event(), b"bad"])
    stored(pipeline).bind("first", "new-key")
    arguments = ("run", "--metrics-port", str(port), "--metrics-host", "127.0.0.1")
    relay = pipeline.start(*arguments, INGEST_KEY="new-key", LOG_FORMAT="JSON")
    relay.wait_for_output("holding")
    assert get(port, "/healthz")[0] == 200
    status, reason = get(port, "/readyz")
    assert (status, "CONVALESCE_INGEST_KEY" in reason) == (503, True)
    holding = samples(port)
    assert (holding["convalesce_holding",], holding["convalesce_lag_events", "0"]) == (1, 3)
    assert holding["convalesce_oldest_waiting_seconds", "0"] > 0
    assert pipeline.run(*arguments).returncode == 2

    pipeline.receiver.ingest_key = "new-key"
    wait_for(lambda: pipeline.committed() == 3, "the commit")
    mended = samples(port)
    assert get(port, "/readyz")[0] == 200
    assert mended["convalesce_events_delivered_total",] == 2
    assert mended["convalesce_dead_letters_total", "unreadable"] == 1
    assert mended["convalesce_lag_events", "0"] == 0
    assert relay.stop() == 0
    assert {json.loads(line)["level"] for line in relay.output.splitlines()} == {"info", "warning"}

    assert all(name.startswith("convalesce_") for name, *_ in mended)
    assert mended["convalesce_delivery_seconds_bucket", "300.0"] == 2


def test_rules_masks_and_quiet_checkpoints_are_counted_and_documented(pipeline):
    policy, port = pipeline.folder / "policy.toml", free_port()
    policy.write_text('[[rule]]\ncolumn = "state"\nvalues = "count"\n')
    now, odd_name = datetime.now(timezone.utc), 'a "name"\n{x=1}'
    pipeline.publish(
        make_event(checkpoint=name, emitted_at=now - timedelta(hours=hours + silent))
        for name, silent in {odd_name: 3, "on time": 0}.items()
        for hours in reversed(range(5))
    )
    arguments = ("run", "--metrics-port", str(port), "--metrics-host", "127.0.0.1")
    relay = pipeline.start(*arguments, POLICY_FILE=policy)
    pipeline.received(10)
    wait_for(lambda: samples(port)["convalesce_checkpoints_overdue",], "the review")
    found = samples(port)

    def series(name):
        return {key[1]: value for key, value in found.items() if key[0] == f"convalesce_{name}"}

    assert series("checkpoint_quiet_seconds") == {printable(odd_name): pytest.approx(10_800, 0.05)}
    assert list(series("rule_matches_total").values()) == [10]
    declared = [item for each in pipeline.receiver.observations for item in each["excluded"]]
    assert series("masked_total") == Counter(item["reason"] for item in declared) != {}
    assert (found["convalesce_rules_revision",], found["convalesce_policy_file_broken",]) == (1, 0)
    served = {name for name, *_ in found}
    for path in ("deploy/alerts.yml", "docs/monitoring.md"):
        named = set(re.findall(r"convalesce_(?!gateway_)[a-z_]+[a-z]\b", (ROOT / path).read_text()))
        assert named <= served | {name.removesuffix("_bucket") for name in served}

    assert not any(name.endswith("_created") for name in served)
    assert found["convalesce_settings_looser",] == 0
    policy.write_text("# no rules")
    wait_for(lambda: samples(port)["convalesce_settings_looser",], "the looser file")
    policy.write_text("[[rule]\n")
    relay.popen.send_signal(signal.SIGHUP)
    wait_for(lambda: samples(port)["convalesce_policy_file_broken",], "the broken file")


@pytest.mark.parametrize("host", ["127.0.0.1", "[::1]"])
def test_healthz_fails_once_the_loop_stops_turning_on_either_kind_of_address(host):
    if ":" in host and not can_bind("::1"):
        pytest.skip("this machine has no IPv6")
    snapshots, port = [empty_snapshot()], free_port()
    with serve(lambda: snapshots[-1], Metrics(), None, port) as server:
        assert get(port, "/healthz", host) == get(port, "/readyz", host) == (200, "ok\n")
        snapshots.append(snapshots[0]._replace(taken_at=time.monotonic() - 61))
        assert [get(port, path, host)[0] for path in ("/healthz", "/readyz")] == [503, 503]
        assert "convalesce_stalled 1.0" in get(port, "/metrics", host)[1]
        server.shutdown()


def test_quiet_checkpoints_have_a_bounded_number_of_series():
    quiet = {f"checkpoint {number}": 0.0 for number in range(2_000)}
    families = SnapshotCollector(lambda: empty_snapshot()._replace(overdue=quiet)).collect()
    sizes = {family.name: len(family.samples) for family in families}
    assert sizes["convalesce_checkpoint_quiet_seconds"] == 100


def can_bind(host):
    with suppress(OSError), socket.create_server((host, 0), family=socket.AF_INET6):
        return True
    return False


def empty_snapshot():
    rules = RulesStatus(False, False, False, {})
    return Snapshot(time.monotonic(), True, (), None, None, {}, 0, 0, rules, {})
