"""Defines `dev`, a whole pipeline on this machine for trying a checkpoint or a policy."""

import os
import secrets
import shlex
import threading
from typing import Any

import typer

from convalesce_events.config.environment import Variables
from convalesce_gateway import has_extra
from convalesce_relay.cli.observation import say_observation
from convalesce_relay.cli.terminal import AsJson, examples, on_stop_signal, say
from convalesce_relay.demo.sandbox import sandbox
from convalesce_relay.settings import read_config
from convalesce_relay.telemetry import logs
from convalesce_relay.wiring import relay

commands = typer.Typer()


@commands.command(epilog=examples("dev", "dev --json"))
def dev(as_json: AsJson = False) -> None:
    """Keep a local pipeline up, to try your own checkpoint and policy.

    It is an embedded broker, a relay, a stand-in receiver and, with the extra [gateway], a
    gateway. Nothing leaves this machine. Your policy file, seal keys and privacy switches apply.
    """

    def show(observations: list[dict[str, Any]]) -> None:
        for observation in observations:
            say_observation(observation, as_json)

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
    from convalesce_gateway import wiring

    token = secrets.token_hex(16)
    gateway = wiring.build_gateway({**variables, "gateway_tokens": token})
    listeners = wiring.listen("127.0.0.1", 0)
    threading.Thread(target=gateway.run, args=(listeners,), daemon=True).start()
    say("# To go through the gateway, set these as well. With our action:")
    say(f"#   export CONVALESCE_GATEWAY_URL={listeners.url} CONVALESCE_GATEWAY_TOKEN={token}")
    say("# With the published plugin, which otherwise skips every rule:")
    say(f"#   export CONVALESCE_ENDPOINT={listeners.url} CONVALESCE_INGEST_KEY={token}")
