"""Defines `run`, which starts a relay."""

import ctypes
import platform
import signal
from typing import Annotated, Optional

import typer

from convalesce_events.kafka.versions import SAFE_METADATA_CACHE, require_client
from convalesce_relay.cli.terminal import (
    Exit,
    examples,
    load_config,
    on_stop_signal,
)
from convalesce_relay.telemetry.server import serve
from convalesce_relay.wiring import relay

commands = typer.Typer()

# Parameters of glibc's `mallopt`.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


@commands.command(epilog=examples("run --metrics-port 9464", "run --drain"))
def run(
    drain: Annotated[
        bool,
        typer.Option(
            "--drain",
            help="Exit once all that is on the topic is settled, "
            "or with 1 after 60 s without progress.",
        ),
    ] = False,
    metrics_port: Annotated[
        Optional[int],
        typer.Option(min=1, max=65535, metavar="N", help="Serve /metrics, /healthz and /readyz."),
    ] = None,
    metrics_host: Annotated[
        Optional[str], typer.Option(metavar="ADDRESS", help="Default: all, IPv4 and IPv6.")
    ] = None,
) -> None:
    """Relay events to Convalesce. Start as many as you need."""
    if not drain:
        require_client(SAFE_METADATA_CACHE, "`run` without --drain")
    _tune_allocator()
    service = relay.service(load_config())
    on_stop_signal(service.stop)
    if hasattr(signal, "SIGHUP"):
        signal.signal(signal.SIGHUP, lambda *_: service.reload())
    if metrics_port:
        serve(lambda: service.snapshot, service.metrics, metrics_host, metrics_port)
    if not service.run(drain):
        raise typer.Exit(Exit.FAILED)


def _tune_allocator() -> None:
    """Has glibc reuse ordinary fetches' memory across threads, and give back all that is larger.

    Left alone, it keeps a heap for each thread and doubles a relay's memory. With lower thresholds,
    page faults take a tenth of a relay's time.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_ARENA_MAX, 1)
        mallopt(_M_MMAP_THRESHOLD, 3_500_000)
        mallopt(_M_TRIM_THRESHOLD, 8_000_000)
