"""Defines `gateway`, which takes results over HTTP for hosts that cannot reach Kafka."""

import logging
import sys
from pathlib import Path
from typing import Annotated, Optional

import typer

from convalesce_gateway import require_extra
from convalesce_relay.cli.terminal import examples, load_config, on_stop_signal

commands = typer.Typer()

# How long the thread for large bodies may keep the event loop waiting for the GIL, each time.
_SWITCH_SECONDS = 0.0005


@commands.command(
    epilog=examples("gateway", "gateway --host 0.0.0.0 --tls-cert chain.pem --tls-key key.pem")
)
def gateway(
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="0: any.")] = 8080,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="0.0.0.0 or :: lets other machines in.")
    ] = "127.0.0.1",
    tls_cert: Annotated[
        Optional[Path], typer.Option(metavar="FILE", help="Serve HTTPS with this PEM chain.")
    ] = None,
    tls_key: Annotated[
        Optional[Path], typer.Option(metavar="FILE", help="Its key, unless it is in that file.")
    ] = None,
    metrics_port: Annotated[
        Optional[int],
        typer.Option(min=1, max=65535, metavar="N", help="Move /metrics to this plain HTTP port."),
    ] = None,
) -> None:
    """Take results over HTTP, and publish them to Kafka. Start as many as you need.

    Senders are the published plugin and our action, with a token from CONVALESCE_GATEWAY_TOKENS.
    """
    require_extra()
    # Only now is the extra that it needs known to be installed.
    from convalesce_gateway import wiring

    config = load_config()
    logging.getLogger("convalesce_gateway").setLevel(config.settings.log_level.upper())
    server = wiring.build_gateway(config.variables)
    listeners = wiring.listen(host, port, tls_cert, tls_key, metrics_port)
    sys.setswitchinterval(_SWITCH_SECONDS)
    on_stop_signal(server.stop)
    server.run(listeners)
