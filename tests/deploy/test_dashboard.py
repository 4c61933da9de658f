"""The dashboard, the alerts and the manual, against a real Prometheus that scrapes a real relay."""

import json
import re
import urllib.parse
import urllib.request
from datetime import datetime, timedelta, timezone
from pathlib import Path

import yaml

from devtools.kafka import free_port
from tests.support.events import make_document, make_event
from tests.support.pipeline import Process
from tests.support.waiting import wait_for

ROOT = Path(__file__).parents[2]
VARIABLES = {"$job": "convalesce-relay", "$instance": ".*", "$__rate_interval": "1m"}


def queries():
    panels = json.loads((ROOT / "deploy" / "dashboard.json").read_text())["panels"]
    written = [target["expr"] for panel in panels for target in panel["targets"]]
    return [re.sub(r"\$\w+", lambda name: VARIABLES[name[0]], query) for query in written]


def fetch(url):
    try:
        return urllib.request.urlopen(url, timeout=10).read().decode()
    except OSError:
        return ""


def test_every_query_has_data_and_every_metric_is_in_the_manual(program, pipeline, tmp_path):
    relay, server = (f"127.0.0.1:{free_port()}" for _ in range(2))
    job = {"job_name": "convalesce-relay", "static_configs": [{"targets": [relay]}]}
    config = {"global": {"scrape_interval": "250ms"}, "scrape_configs": [job]}
    (tmp_path / "prometheus.yml").write_text(yaml.safe_dump(config))
    command = [
        *(program("prometheus"), f"--config.file={tmp_path}/prometheus.yml"),
        *(f"--storage.tsdb.path={tmp_path}/data", f"--web.listen-address={server}"),
    ]
    (tmp_path / "policy.toml").write_text('[[rule]]\ncolumn = "state"\nvalues = "count"\n')
    options = ("--metrics-host=127.0.0.1", f"--metrics-port={relay.partition(':')[2]}")
    pipeline.start("run", *options, POLICY_FILE=tmp_path / "policy.toml")
    earlier = [datetime.now(timezone.utc) - timedelta(hours=hours) for hours in range(8, 3, -1)]
    pipeline.publish([b"bad", *(make_event(checkpoint="hourly", emitted_at=at) for at in earlier)])

    def has_data(query):
        answer = fetch(f"http://{server}/api/v1/query?{urllib.parse.urlencode({'query': query})}")
        samples = json.loads(answer)["data"]["result"] if answer else []
        return samples and all(sample["value"][1] != "NaN" for sample in samples)

    def has_data_while_events_flow(query):
        return has_data(query) or pipeline.publish([make_event(make_document(["row value"]))])

    prometheus = Process(command, {}, tmp_path / "prometheus.log")
    try:
        wait_for(lambda: has_data("convalesce_holding"), "the first scrape")
        for query in queries():
            wait_for(lambda query=query: has_data_while_events_flow(query), query)
        alerts = (ROOT / "deploy/alerts.yml").read_text()
        for name in set(re.findall(r"convalesce_(?!gateway)\w+", alerts)):
            assert has_data(name), name
    finally:
        prometheus.stop()

    served = set(
        re.findall(r"# TYPE convalesce_(?!process)(\w+)", fetch(f"http://{relay}/metrics"))
    )
    manual = (ROOT / "docs" / "monitoring.md").read_text()
    assert served
    assert [name for name in served if f"`{name}`" not in manual] == []
