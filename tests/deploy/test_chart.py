"""The Helm chart: linted, offered to a real API server, and its commands run natively."""

import json
import ssl
import subprocess
import urllib.error
import urllib.request
import uuid
from pathlib import Path

import pytest
import trustme
import yaml

from convalesce_events.codec import decode
from convalesce_events.document import inflate
from convalesce_events.sealing import Keyring
from devtools.kafka import free_port
from tests.support.events import make_document, make_event
from tests.support.gateway import TOKEN, GatewayClient, make_observation
from tests.support.pipeline import COMMAND, Process, foreign_environment
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow

CHART = Path(__file__).parents[2] / "deploy"
LEAST = {"settings": {"KAFKA_BOOTSTRAP_SERVERS": "127.0.0.1:9"}}
EVERYTHING = {
    **LEAST,
    "policy": '[[rule]]\ncolumn = "state"\nvalues = "count"\n',
    "extraEnv": [{"name": "TZ", "value": "UTC"}],
    "podLabels": {"team": "data"},
    "topics": {"args": ["--partitions", 2]},
    **{part: {"enabled": True} for part in ("serviceMonitor", "alerts", "dashboard")},
    "keda": {"enabled": True, "authentication": "kafka", "metadata": {"tls": "enable"}},
}
WITH_GATEWAYS = {
    **EVERYTHING,
    "gateway": {"enabled": True, "tlsSecretName": "tls", "policy": EVERYTHING["policy"]},
}
OPERATORS = {
    "ServiceMonitor": "monitoring.coreos.com/v1",
    "PrometheusRule": "monitoring.coreos.com/v1",
    "ScaledObject": "keda.sh/v1alpha1",
}


@pytest.fixture
def helm(program):
    def run(command, values, *more):
        arguments = [program("helm"), command, *more, CHART, "--namespace=data", "--values=-"]
        return subprocess.run(arguments, input=json.dumps(values), capture_output=True, text=True)

    return run


def render(helm, values):
    done = helm("template", values, "risk")
    assert done.returncode == 0, done.stderr
    return [each for each in yaml.safe_load_all(done.stdout) if each]


def only(kind, resources):
    return next(each for each in resources if each["kind"] == kind)


def status_of(url, **options):
    try:
        return urllib.request.urlopen(url, timeout=5, **options).status
    except urllib.error.HTTPError as error:
        return error.code
    except OSError:
        return None


@pytest.mark.parametrize("values", [LEAST, WITH_GATEWAYS], ids=["least", "everything"])
def test_lint(helm, values):
    done = helm("lint", values, "--strict")
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({}, "set settings.KAFKA_BOOTSTRAP_SERVERS"),
        ({**LEAST, "gateway": {"enable": True}}, "enable"),
        (
            {**LEAST, "gateway": {"enabled": True, "settings": {"GATEWAY_TOKENS": "x"}}},
            "GATEWAY_TOKENS is a secret",
        ),
        ({**LEAST, "polcy": "x"}, "polcy"),
        ({"settings": {**LEAST["settings"], "INGEST_KEY": "x"}}, "INGEST_KEY is a secret"),
        ({"settings": {**LEAST["settings"], "CONVALESCE_MASK": "all"}}, "CONVALESCE_MASK"),
        (
            {"secret": {"files": {"KAFKA_CONFIG": "a"}}, "keda": {"enabled": True}},
            "bootstrapServers",
        ),
    ],
)
def test_bad_values_are_refused_by_name(helm, values, named):
    done = helm("template", values)
    assert done.returncode != 0
    assert named in done.stderr


def test_a_release_alerts_on_its_own_service(helm, program, tmp_path):
    resources = render(helm, EVERYTHING)
    rules, job = only("PrometheusRule", resources)["spec"], only("Service", resources)["metadata"]
    for rule in rules["groups"][0]["rules"]:
        assert f'job="{job["name"]}",namespace="data"' in rule["expr"]
    (tmp_path / "rules.yml").write_text(yaml.safe_dump(rules))
    subprocess.run([program("promtool"), "check", "rules", tmp_path / "rules.yml"], check=True)


@pytest.mark.parametrize("relays", [[], ["0x20"]], ids=["none scraped", "all down"])
def test_the_alert_for_no_relay_can_be_routed(helm, program, tmp_path, relays):
    rules = only("PrometheusRule", render(helm, WITH_GATEWAYS))["spec"]
    (tmp_path / "rules.yml").write_text(yaml.safe_dump(rules))
    ours = '{job="risk-convalesce-relay",namespace="data"}'
    firing = 'group by (job, namespace) (ALERTS{alertname="ConvalesceNoRelay",alertstate="firing"})'
    test = {
        "input_series": [{"series": f"up{ours}", "values": values} for values in relays],
        "promql_expr_test": [
            {"expr": firing, "eval_time": "10m", "exp_samples": [{"labels": ours, "value": 1}]}
        ],
    }
    file = tmp_path / "test.yml"
    file.write_text(yaml.safe_dump({"rule_files": ["rules.yml"], "tests": [test]}))
    subprocess.run([program("promtool"), "test", "rules", file], check=True)


def test_false_and_zero_are_honoured(helm):
    resources = render(
        helm,
        {
            "settings": {**LEAST["settings"], "GX_SEND_SAMPLES": True, "SPOOL_MAX_BYTES": 0},
            "keda": {"enabled": True, "metadata": {"excludePersistentLag": False, "version": 0}},
            "gateway": {"enabled": True, "replicas": 0, "settings": {"GX_SEND_SAMPLES": False}},
            "podAnnotations": {"sidecar.istio.io/inject": False},
            "podLabels": {"tier": 0},
            "podSecurityContext": {"runAsNonRoot": False, "fsGroup": 0},
        },
    )
    trigger = only("ScaledObject", resources)["spec"]["triggers"][0]["metadata"]
    assert (trigger["excludePersistentLag"], trigger["version"]) == ("false", "0")
    assert trigger["lagThreshold"] == "10000"
    gateways = only("Deployment", resources)["spec"]
    pod = gateways["template"]
    assert (gateways["replicas"], pod["metadata"]["labels"]["tier"]) == (0, "0")
    assert pod["metadata"]["annotations"]["sidecar.istio.io/inject"] == "false"
    security = pod["spec"]["securityContext"]
    assert (security["runAsNonRoot"], security["fsGroup"]) == (False, 0)
    settings = {each["name"]: each["value"] for each in pod["spec"]["containers"][0]["env"]}
    assert settings["CONVALESCE_GX_SEND_SAMPLES"] == "false"
    assert settings["CONVALESCE_SPOOL_MAX_BYTES"] == "0"


@pytest.fixture
def kubectl(program, tmp_path):
    """Runs kubectl against an API server of its own, on loopback."""
    authority, token = trustme.CA(), uuid.uuid4().hex
    ca, pem, tokens = (tmp_path / name for name in ("ca.pem", "server.pem", "tokens.csv"))
    authority.cert_pem.write_to_path(ca)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    tokens.write_text(f"{token},admin,1,system:masters\n")
    store, peer, port = f"http://127.0.0.1:{free_port()}", free_port(), free_port()
    etcd = [
        *(program("etcd"), f"--data-dir={tmp_path}/etcd", f"--listen-client-urls={store}"),
        *(f"--advertise-client-urls={store}", f"--listen-peer-urls=http://127.0.0.1:{peer}"),
    ]
    server = [
        *(program("kube-apiserver"), f"--etcd-servers={store}", f"--token-auth-file={tokens}"),
        *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", f"--secure-port={port}"),
        *(f"--tls-cert-file={pem}", f"--tls-private-key-file={pem}", f"--cert-dir={tmp_path}"),
        *(f"--service-account-key-file={pem}", f"--service-account-signing-key-file={pem}"),
        *("--service-account-issuer=https://127.0.0.1", "--endpoint-reconciler-type=none"),
        "--authorization-mode=RBAC",
    ]
    url = f"https://127.0.0.1:{port}"
    client = [
        *(program("kubectl"), f"--server={url}", f"--certificate-authority={ca}"),
        *(f"--token={token}", "--kubeconfig=/dev/null", f"--cache-dir={tmp_path}/cache"),
    ]

    def run(*arguments, resources=()):
        text = yaml.safe_dump_all(resources)
        return subprocess.run([*client, *arguments], input=text, capture_output=True, text=True)

    processes = [Process(each, {}, tmp_path / f"{n}.log") for n, each in enumerate((etcd, server))]
    try:
        tls = ssl.create_default_context(cafile=ca)
        wait_for(lambda: status_of(f"{url}/readyz", context=tls) == 200, "the API server", 120)
        yield run
    finally:
        for process in processes:
            process.popen.kill()
            process.popen.wait()


def custom_resource(kind, api_version):
    """Stands in for an operator's definition, and so takes any `spec`."""
    group, version = api_version.split("/")
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{kind.lower()}s.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": f"{kind.lower()}s"},
            "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
        },
    }


def test_an_api_server_takes_it_under_the_restricted_pod_standard(helm, kubectl):
    metadata = {"name": "data", "labels": {"pod-security.kubernetes.io/warn": "restricted"}}
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}
    operators = [custom_resource(*each) for each in OPERATORS.items()]
    assert kubectl("create", "-f-", resources=[namespace, *operators]).returncode == 0
    assert kubectl("wait", "--for=condition=Established", "crd", "--all").returncode == 0
    dry_run = ("apply", "--dry-run=server", "--warnings-as-errors", "--namespace=data", "-f-")
    for values in (LEAST, WITH_GATEWAYS):
        resources = render(helm, values)
        done = kubectl(*dry_run, resources=resources)
        assert done.returncode == 0, done.stderr
        assert len(done.stdout.splitlines()) == len(resources)

    del only("Deployment", resources)["spec"]["template"]["spec"]["securityContext"]["runAsNonRoot"]
    assert "runAsNonRoot" in kubectl(*dry_run, resources=resources).stderr


def as_in_its_pod(workload, volumes, root):
    """The container's command and environment, with its volumes laid out under `root`."""
    [container] = workload["spec"]["template"]["spec"]["containers"]
    environment = {each["name"]: each["value"] for each in container["env"]}
    for mount in container["volumeMounts"]:
        folder = root / mount["mountPath"].lstrip("/")
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in volumes.get(mount["name"], {}).items():
            (folder / name).write_text(text)
    for name in environment:
        if name.endswith("_FILE"):
            environment[name] = f"{root}{environment[name]}"
    assert container["command"] == ["convalesce-relay"]
    return [*COMMAND, *container["args"]], {**foreign_environment(), **environment}


def test_the_rendered_commands_make_a_working_relay(helm, bare_pipeline, tmp_path):
    pipeline, port = bare_pipeline, free_port()
    settings = {
        "TOPIC": pipeline.topic,
        "GROUP": pipeline.group,
        "ENDPOINT": pipeline.receiver.endpoint,
        "MAX_BODY_BYTES": 4_000_000,
        "SEND_SOURCE": False,
    }
    values = {**EVERYTHING, "keda": {}, "metricsPort": port, "settings": settings}
    resources = render(helm, {**values, "secret": {"files": {"KAFKA_CONFIG": "client.properties"}}})
    kafka = {"client.properties": f"bootstrap.servers={pipeline.bootstrap}\n"}
    volumes = {
        "secrets": {**kafka, "ingest-key": f"{pipeline.receiver.ingest_key}\n"},
        "policy": next(e["data"] for e in resources if "policy.toml" in e.get("data", ())),
    }
    deployment = only("Deployment", resources)
    [container] = deployment["spec"]["template"]["spec"]["containers"]

    def probe(name):
        return status_of(f"http://127.0.0.1:{port}{container[name]['httpGet']['path']}")

    command, environment = as_in_its_pod(deployment, volumes, tmp_path / "relay")
    relay = Process([*command, "--metrics-host=127.0.0.1"], environment, tmp_path / "relay.log")
    try:
        # Until the job has run, the relay holds: alive and scraped, but not ready.
        relay.wait_for_output("topics create")
        wait_for(lambda: probe("startupProbe") == 200, "the start")
        assert (probe("livenessProbe"), probe("readinessProbe")) == (200, 503)
        assert only("Service", resources)["spec"]["publishNotReadyAddresses"]

        job = only("Job", resources)
        command, environment = as_in_its_pod(job, {"secrets": kafka}, tmp_path / "job")
        subprocess.run(command, env=environment, check=True)
        wait_for(lambda: probe("readinessProbe") == 200, "readiness")
        pipeline.publish([make_event(make_document(["row value"]))], partition=1)
        assert "row value" not in json.dumps(pipeline.received(1))
    finally:
        code = relay.stop()
    assert code == 0


def test_the_rendered_command_makes_a_working_gateway(helm, pipeline, tmp_path):
    port, metrics_port = free_port(), free_port()
    gateway = {"enabled": True, "host": "127.0.0.1", "port": port, "policy": EVERYTHING["policy"]}
    values = {
        "settings": {"TOPIC": pipeline.topic},
        "secret": {"files": {"KAFKA_CONFIG": "client.properties"}},
        "metricsPort": metrics_port,
        "gateway": gateway,
    }
    resources = [e for e in render(helm, values) if e["metadata"]["name"].endswith("-gateway")]
    volumes = {
        "secrets": {
            "client.properties": f"bootstrap.servers={pipeline.bootstrap}",
            "tokens": TOKEN,
        },
        "policy": only("ConfigMap", resources)["data"],
    }
    command, environment = as_in_its_pod(only("Deployment", resources), volumes, tmp_path / "pod")
    assert "CONVALESCE_INGEST_KEY_FILE" not in environment
    process = Process(command, environment, tmp_path / "gateway.log")
    try:
        wait_for(lambda: status_of(f"http://127.0.0.1:{metrics_port}/readyz") == 200, "readiness")
        observation = make_observation(make_document(["row value"])["payload"])
        assert GatewayClient(port).post_observations(observation).status == 202
    finally:
        code = process.stop()
    [record] = pipeline.records()
    assert (code, b"row value" in inflate(decode(record.value()), Keyring())) == (0, False)
