"""Each alert rule under promtool: series that fire it, and similar ones that must not."""

import subprocess
from pathlib import Path

import pytest
import yaml

ALERTS = Path(__file__).parents[2] / "deploy" / "alerts.yml"
OLD, NEW = ({"process_start_time_seconds": f"{start}x90"} for start in (-9000, 0))
LAG, OTHER_LAG = 'lag_events{partition="0"}', 'lag_events{partition="1"}'
QUIET = 'checkpoint_quiet_seconds{checkpoint="nightly"}'


def counter(name):
    return (
        [{name: "0x20 5x20", **OLD}, {name: "5x40", **NEW}],
        [{name: "5x40", **OLD}, {name: "0x40", **NEW}],
    )


# By alert: the cases that fire it at minute 40, and those that do not. A sample is a minute.
CASES = {
    "NoRelay": ([{"up": "1x30 0x10"}, {"up": "1x20"}], [{"up": "1x37 0x3"}]),
    "RelayHolding": ([{"holding": "0x30 1x10"}], [{"holding": "0x37 1x3"}]),
    "RelayStalled": (
        [{"stalled": "0x30 1x10", "holding": "0x40"}],
        [{"stalled": "0x37 1x3", "holding": "0x40"}, {"stalled": "1x40", "holding": "1x40"}],
    ),
    "RelayRestarting": (
        [{"process_start_time_seconds": "0x30 1860+60x9"}],
        [{"process_start_time_seconds": "0x30 1860x9"}],
    ),
    "LagGrowing": (
        [{LAG: "0+20x40"}, {LAG: "0x40", OTHER_LAG: "9000+1x40"}],
        [{LAG: "9000-20x40"}, {LAG: "0+1x40"}, {LAG: "0x35 5000x5"}],
    ),
    "LagMissing": (
        [{"up": "1x40"}, {"up": "1x40", LAG: "0x40", OTHER_LAG: "0x20"}],
        [{"up": "1x40", LAG: "0x40", OTHER_LAG: "0x36 stale"}, {"up": "0x40", LAG: "0x20"}],
    ),
    "ResultsDelayed": (
        [{"oldest_waiting_seconds": "0+60x40"}],
        [{"oldest_waiting_seconds": "0x30 0+60x10"}],
    ),
    "EventsLost": counter("events_lost_to_retention_total"),
    "TopicRecreated": counter("topic_recreations_total"),
    "DeadLetters": counter('dead_letters_total{cause="refused"}'),
    "PolicyBroken": ([{"policy_file_broken": "0x30 1x10"}], [{"policy_file_broken": "1x30 0x10"}]),
    "SettingsLooser": ([{"settings_looser": "0x5 1x35"}], [{"settings_looser": "0x20 1x20"}]),
    "KeyNotAdopted": (
        [{"ingest_key_unadopted": "0x30 1x10"}],
        [{"ingest_key_unadopted": "0x37 1x3"}],
    ),
    "CheckpointQuiet": ([{QUIET: "_x30 9000+60x10"}], [{QUIET: "9000+60x30 stale"}]),
}
TAKEN, FAILED, REFUSED = (f'gateway_requests_total{{status="{n}"}}' for n in (202, 503, 422))
GATEWAY_CASES = {
    "NoGateway": (
        [{"up": "1x40", "gateway_ready": "1x30 0x10"}, {"up": "1x20", "gateway_ready": "1x20"}],
        [{"up": "1x40", "gateway_ready": "1x37 0x3"}, {}],
    ),
    "GatewayFailing": (
        [{TAKEN: "0+50x40", FAILED: "0+50x40"}],
        [{TAKEN: "0+50x40", FAILED: "0+1x40"}, {TAKEN: "0x40", FAILED: "0x27 90x13"}],
    ),
    "GatewayRefusing": ([{REFUSED: "0x30 1x10"}], [{REFUSED: "1x40", TAKEN: "0+9x40"}]),
}


def series(name, values, job="convalesce-relay"):
    metric, _, labels = name.rstrip("}").partition("{")
    metric = metric if metric == "up" else f"convalesce_{metric}"
    return {"series": f'{metric}{{job="{job}",instance="a",{labels}}}', "values": values}


def promtool_test(alert, inputs, fires):
    firing = f'group(ALERTS{{alertname="Convalesce{alert}",alertstate="firing"}})'
    expected = [{"labels": "{}", "value": 1}] * fires
    return {
        "name": str(inputs),
        "interval": "1m",
        "input_series": inputs,
        "promql_expr_test": [{"expr": firing, "eval_time": "40m", "exp_samples": expected}],
    }


def test_every_rule_has_cases():
    groups = yaml.safe_load(ALERTS.read_text())["groups"]
    alerts = [rule["alert"] for group in groups for rule in group["rules"]]
    assert alerts == [f"Convalesce{name}" for name in (*CASES, *GATEWAY_CASES)]


@pytest.mark.parametrize("alert", [*CASES, *GATEWAY_CASES])
def test_an_alert_fires_when_it_should_and_only_then(program, tmp_path, alert):
    firing, calm = (CASES | GATEWAY_CASES)[alert]
    job = "convalesce-relay" if alert in CASES else "convalesce-gateway"
    tests = [
        promtool_test(alert, [series(*each, job) for each in case.items()], fires=case in firing)
        for case in firing + calm
    ]
    foreign = [series(*each, job="another-team") for each in firing[0].items()]
    tests.append(promtool_test(alert, [*foreign, series("up", "1x40"), series(LAG, "0x40")], False))
    file = tmp_path / "test.yml"
    file.write_text(yaml.safe_dump({"rule_files": [str(ALERTS)], "tests": tests}))
    done = subprocess.run([program("promtool"), "test", "rules", file], capture_output=True)
    assert done.returncode == 0, (done.stdout + done.stderr).decode()
