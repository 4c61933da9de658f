"""Defines `demo` and `dev`, which run a whole pipeline on this machine."""

import importlib.util
import os
import secrets
import shlex
import threading
from typing import Any

import typer

from convalesce_events.config.environment import Variables
from convalesce_events.errors import SettingsError, SetupProblem
from convalesce_gateway import has_extra
from convalesce_relay import wiring
from convalesce_relay.cli.policy_preview import say_rows
from convalesce_relay.cli.terminal import AsJson, examples, on_stop_signal, say, say_json, say_table
from convalesce_relay.demo.sandbox import sandbox
from convalesce_relay.operations.policy_changes import PolicyChanges
from convalesce_relay.operations.policy_diff import PolicyDiff
from convalesce_relay.selection import Filters, Selection
from convalesce_relay.settings import read_config
from convalesce_relay.state.topic_state import TopicState
from convalesce_relay.telemetry import logs
from convalesce_relay.wiring import relay
from convalesce_rules import validations

commands = typer.Typer()


@commands.command(epilog=examples("demo", "demo --json"))
def demo(as_json: AsJson = False) -> None:
    """Run a real checkpoint through a local pipeline, under a policy."""
    if not importlib.util.find_spec("great_expectations"):
        raise SettingsError("the demo runs a checkpoint: install convalesce-relay with [gx]")

    logs.configure("plain", "error")
    narrate = (lambda _: None) if as_json else say
    with sandbox(keep_rules=False) as (receiver, _):
        os.environ["CONVALESCE_PUBLISH_TIMEOUT"] = "20"
        narrate("1. Started an embedded Kafka broker and a stand-in for Convalesce.")
        # GX reads the sandbox's variables when it is imported.
        from convalesce_relay.demo.checkpoint import POLICY, run_checkpoint

        narrate(f"2. Ran a Great Expectations {run_checkpoint()} checkpoint with the action.")
        config = read_config(os.environ)
        cluster = wiring.cluster(config)
        state = TopicState(config, cluster)
        diff = PolicyDiff(state, wiring.event_reader(config, cluster), wiring.keyring(config))
        found = diff.run(POLICY, Selection(None, None, Filters()))
        narrate("3. Previewed a policy on the stored result, with `policy diff`:")
        for line in ("", *POLICY.splitlines(), ""):
            narrate(f"   {line}".rstrip())
        if not as_json:
            say_rows(found.changed)
        changes = PolicyChanges(state)
        changes.store(changes.apply(POLICY))
        service = relay.service(config)
        drained = service.run(drain=True)
        if not (drained and receiver.observations):
            if not drained:
                cause = f"the relay stalled: {service.cause()}"
            elif letters := wiring.dead_letter_reader(config, cluster).scan().letters:
                cause = f"it was dead-lettered: {letters[0].reason}"
            else:
                cause = "the action did not publish it to the embedded broker"
            raise SetupProblem(f"the demo's result did not arrive, because {cause}")
        narrate("4. Stored it with `policy apply`, and the relay shipped the result under it.")
        for observation in receiver.observations:
            _say_observation(observation, as_json)
        narrate("Next: `convalesce-relay dev` lets you try a checkpoint and a policy of your own.")


@commands.command(epilog=examples("dev", "dev --json"))
def dev(as_json: AsJson = False) -> None:
    """Keep a local pipeline up, to try your own checkpoint and policy.

    It is an embedded broker, a relay, a stand-in receiver and, with the extra [gateway], a
    gateway. Nothing leaves this machine. Your policy file, seal keys and privacy switches apply.
    """

    def show(observations: list[dict[str, Any]]) -> None:
        for observation in observations:
            _say_observation(observation, as_json)

    logs.configure("plain", "info")
    with sandbox(keep_rules=True) as (receiver, variables):
        service = relay.service(read_config(os.environ))
        receiver.accept = show
        on_stop_signal(service.stop)
        say("# Set these where your checkpoint runs. Results appear here; Ctrl-C ends it.")
        say("# `convalesce-relay policy diff FILE` and `policy apply FILE` work there too.")
        for name, value in variables.items():
            say(f"export {name}={shlex.quote(value)}")
        say("unset CONVALESCE_GATEWAY_URL")
        _start_gateway(read_config(os.environ).variables)
        service.run()


def _start_gateway(variables: Variables) -> None:
    """Starts a gateway that ends with this process, and says how to use it."""
    if not has_extra():
        say("# To try a gateway too: pip install 'convalesce-relay[gateway]'")
        return
    # Only now is the extra that it needs known to be installed.
    from convalesce_gateway import wiring as gateways

    token = secrets.token_hex(16)
    gateway = gateways.build_gateway({**variables, "gateway_tokens": token})
    listeners = gateways.listen("127.0.0.1", 0)
    threading.Thread(target=gateway.run, args=(listeners,), daemon=True).start()
    say("# To go through the gateway, set these as well. With our action:")
    say(f"#   export CONVALESCE_GATEWAY_URL={listeners.url} CONVALESCE_GATEWAY_TOKEN={token}")
    say("# With the published plugin, which otherwise skips every rule:")
    say(f"#   export CONVALESCE_ENDPOINT={listeners.url} CONVALESCE_INGEST_KEY={token}")


def _say_observation(observation: dict[str, Any], as_json: bool) -> None:
    if as_json:
        say_json(observation)
        return
    say()
    say(f"Convalesce received {observation['observation_id']}:")
    for validation in validations(observation):
        outcome = "passed" if validation.success else "FAILED"
        say(f"suite {validation.suite} on {validation.datasource}/{validation.asset} {outcome}")
        say_table(("VERDICT", "EXPECTATION", "COLUMN", "FOUND"), map(_row, validation.results))
    fields: dict[str, set[str]] = {}
    for exclusion in observation["excluded"]:
        fields.setdefault(exclusion["reason"], set()).add(exclusion["path"].rpartition(".")[2])
    for reason, names in fields.items():
        say(f"{reason}: {', '.join(sorted(names))}")
    say()


def _row(expectation: dict[str, Any]) -> tuple[object, ...]:
    config, result = expectation.get("expectation_config") or {}, expectation.get("result") or {}
    found = result.get("observed_value")
    if "unexpected_count" in result:
        found = (
            f"{result['unexpected_count']} unexpected {result.get('partial_unexpected_list') or ''}"
        )
    return (
        "passed" if expectation.get("success") else "FAILED",
        config.get("type") or config.get("expectation_type"),
        config.get("kwargs", {}).get("column"),
        found,
    )
