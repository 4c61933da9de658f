import contextlib
import json
import os
import pty
import re
import subprocess
import sys

import pytest

from convalesce_events import __version__
from convalesce_relay import wiring
from convalesce_relay.cli import COMMANDS, load_command
from convalesce_relay.settings import read_config
from devtools.kafka import free_port
from tests.support.events import make_event
from tests.support.operating import refuse
from tests.support.pipeline import COMMAND, Pipeline, foreign_environment

KAFKA_COMMANDS = [
    "trace",
    "fleet",
    "status",
    "tail",
    "dlq list",
    "dlq show 0:0",
    "dlq redrive",
    "replay --since 1h",
]


@pytest.mark.parametrize("command", KAFKA_COMMANDS)
def test_a_missing_topic_gets_one_line(bare_pipeline, command):
    done = bare_pipeline.run(*command.split())
    [line] = done.stderr.splitlines()
    assert (done.returncode, "topics create" in line) == (1, True)


@pytest.mark.parametrize("command", [*KAFKA_COMMANDS, "topics create"])
def test_a_dead_broker_gets_one_line(tmp_path, command):
    with Pipeline(f"127.0.0.1:{free_port()}", tmp_path) as pipeline:
        done = pipeline.run(*command.split())
    [line] = done.stderr.splitlines()
    assert (done.returncode, "CONVALESCE_KAFKA_BOOTSTRAP_SERVERS" in line) == (1, True)


def output_of(*arguments):
    return subprocess.run([*COMMAND, *arguments], capture_output=True, text=True, check=True).stdout


def test_version_help_and_keygen():
    assert output_of("--version") == f"convalesce-relay {__version__}\n"
    assert "convalesce-relay replay --since 2h" in output_of("replay", "--help")
    keys = json.loads(output_of("keygen", "--json"))
    assert wiring.keyring(
        read_config({"CONVALESCE_SEAL_PRIVATE_KEYS": keys["private_key"]})
    ).key_ids
    assert keys["public_key"].startswith("cvpub1")


@pytest.mark.parametrize("name", COMMANDS)
def test_the_list_of_commands_agrees_with_each_commands_own_help(name):
    assert load_command(name).help.splitlines()[0] == COMMANDS[name]


@pytest.mark.parametrize("command", ["", "check", "flush", "import", "keygen"])
def test_a_hosts_commands_load_without_the_kafka_client(command):
    script = "import sys; sys.modules['confluent_kafka'] = None; import convalesce_relay.__main__"
    arguments = [sys.executable, "-c", script, *command.split(), "--help"]
    assert "Examples:" in subprocess.check_output(arguments, text=True)


def test_the_service_loads_neither_the_producer_nor_gx():
    script = "import sys, convalesce_relay.cli.run; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"convalesce_emit_gx", "great_expectations"} & set(loaded)


def test_names_from_events_stay_text(pipeline):
    name = "[bold]a\x1b[2J\nb\x9b\u202e"
    event = make_event(checkpoint=name, host=name, labels={name: name})
    refuse(pipeline, [event])
    pipeline.publish([event])
    pipeline.drain()
    for command in ("trace", f"trace {event['observation_id']}", "fleet --by host", "dlq list"):
        shown = on_a_terminal(pipeline, command)
        assert r"[bold]a\x1b[2J\nb\x9b\u202e" in shown
        assert not re.search("\x1b\\[2J|\x9b|\u202e", shown)
        assert re.search("Reading", shown), "no progress bar"
        line = pipeline.run(*command.split(), "--json").stdout
        assert (line.isascii(), json.loads(line)["labels"]) == (True, {name: name})
    for command in ("replay --since 1h", "dlq redrive", "tail --no-follow --contains a", "audit"):
        assert re.search("Reading|Scanning|Sending|Auditing", on_a_terminal(pipeline, command))


def on_a_terminal(pipeline, command):
    ours, theirs = pty.openpty()
    environment = {**foreign_environment(), **pipeline.relay_variables(), "TERM": "xterm"}
    shown = b""
    with subprocess.Popen(
        [*COMMAND, *command.split()], env=environment, stdout=theirs, stderr=theirs
    ):
        os.close(theirs)
        with contextlib.suppress(OSError):
            while more := os.read(ours, 65_536):
                shown += more
    os.close(ours)
    return shown.decode()


def test_a_name_that_the_locale_cannot_write_is_escaped(pipeline, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    pipeline.publish([make_event(checkpoint="caf\xe9")])
    assert r"caf\xe9" in pipeline.run("fleet").stdout
