"""Defines `demo`, which takes one real checkpoint through a pipeline on this machine."""

import importlib.util
import os

import typer

from convalesce_events.errors import SettingsError, SetupProblem
from convalesce_relay import wiring
from convalesce_relay.cli.observation import say_observation
from convalesce_relay.cli.policy_preview import say_rows
from convalesce_relay.cli.terminal import AsJson, examples, say
from convalesce_relay.demo.sandbox import sandbox
from convalesce_relay.operations.policy_changes import PolicyChanges
from convalesce_relay.operations.policy_diff import PolicyDiff
from convalesce_relay.selection import Filters, Selection
from convalesce_relay.settings import read_config
from convalesce_relay.state.topic_state import TopicState
from convalesce_relay.telemetry import logs
from convalesce_relay.wiring import relay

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
            say_observation(observation, as_json)
        narrate("Next: `convalesce-relay dev` lets you try a checkpoint and a policy of your own.")
