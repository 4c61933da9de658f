"""Checks that every fact the published plugin sends arrives by our routes, at the same path.

The same runs go to a loopback receiver: straight from that plugin, from our action through real
Kafka and the relay, and from that plugin through a gateway, whole and in chunks. Ids and times
aside, any difference that is not deliberate exits 1. So does a planted credential that the
published plugin hides and our action lets out, or that our action hides and the gateway lets out.
"""

import argparse
import contextlib
import json
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any, Optional

from convalesce_events.codec import decode
from convalesce_events.document import open_document
from convalesce_events.sealing import Keyring
from devtools.compare_facts import differences, let_out, why_meant, with_references_resolved
from devtools.kafka import Cluster
from tests.support.gateway import Gateway, merged
from tests.support.pipeline import Pipeline, foreign_environment

ROOT = Path(__file__).resolve().parent.parent
PAIRS = [
    (ROOT / ".venv", ROOT / ".venvs/published-newest"),
    (ROOT / ".venvs/gx-0.18.22", ROOT / ".venvs/published-0.18.22"),
]
SWITCHES = (None, "GX_SEND_SAMPLES", "SEND_SOURCE")
ACTION, GATEWAY, IN_CHUNKS = "our action", "the gateway", "the gateway, in chunks"
# So small that a `$ref` and its object end up in different chunks.
SMALL_CHUNKS = {"CONVALESCE_MAX_BODY_BYTES": "500"}


def run_module(module: str, environment: Path, pipeline: Pipeline, **variables: str) -> list[str]:
    """Runs GX under one plugin, and gives the lines that it printed."""
    variables = {
        **foreign_environment(),
        **pipeline.relay_variables(),
        "GX_ANALYTICS_ENABLED": "false",
        "GE_USAGE_STATS": "false",
        "PYTHONHASHSEED": "0",  # GX orders some lists by a set
        **variables,
    }
    command = [environment / "bin/python", "-m", f"devtools.{module}", pipeline.folder / "gx"]
    done = subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"The runs failed in {environment}:\n{done.stderr[-3000:]}")
    return done.stdout.splitlines()


def take(pipeline: Pipeline, names: list[str], route: str) -> list[dict[str, Any]]:
    """Empties the receiver, and gives one observation for each name, in the order of the runs."""
    by_id = defaultdict(list)
    for observation in sorted(pipeline.receiver.observations, key=lambda each: each["emitted_at"]):
        by_id[observation["observation_id"]].append(observation)
    pipeline.receiver.observations.clear()
    if len(by_id) != len(names):
        sys.exit(f"{len(by_id)} of {len(names)} observations arrived from {route}.")
    if route == IN_CHUNKS and min(map(len, by_id.values())) == 1:
        sys.exit("The published plugin did not send every result in chunks.")
    return [_joined(chunks) for chunks in by_id.values()]


def _joined(chunks: list[dict[str, Any]]) -> dict[str, Any]:
    if len(chunks) == 1:
        return chunks[0]
    payload = with_references_resolved(merged(chunks))
    return {**chunks[0], "payload": payload, "chunk_index": None, "chunk_count": None}


def compare(
    ours: Path, published: Path, pipeline: Pipeline, gateway: Gateway, switch_off: Optional[str]
) -> int:
    """Prints the comparison, and gives the number of differences that are not deliberate."""
    switch = {f"CONVALESCE_{switch_off}": "false"} if switch_off else {}
    names = run_module("compare_runs", published, pipeline, **switch)
    theirs = take(pipeline, names, "the published plugin")
    routes = {ACTION: (ours, {}), GATEWAY: (published, gateway.plugin_variables())}
    if not switch_off:
        routes[IN_CHUNKS] = published, {**gateway.plugin_variables(), **SMALL_CHUNKS}
    unexpected = 0
    for route, (environment, variables) in routes.items():
        run_module("compare_runs", environment, pipeline, **switch, **variables)
        pipeline.drain()
        unexpected += report(route, names, theirs, take(pipeline, names, route), switch_off)
    return unexpected


def report(
    route: str,
    names: list[str],
    theirs: list[dict[str, Any]],
    ours: list[dict[str, Any]],
    switch_off: Optional[str],
) -> int:
    facts, meant, unexpected = 0, Counter[str](), []
    for name, their_one, our_one in zip(names, theirs, ours):
        count, found = differences(their_one, our_one)
        facts += count
        for difference in found:
            # Through a gateway, the plugin alone has the switch, so it excuses nothing.
            if why := why_meant(name, difference, switch_off if route == ACTION else None):
                meant[why] += 1
            else:
                unexpected.append((name, difference))
    setting = f"CONVALESCE_{switch_off}=false" if switch_off else "defaults"
    print(
        f"GX {theirs[0]['tool_version']}, {setting}, {route}: {len(names)} observations, "
        f"{facts:,} facts, {len(unexpected)} unexpected differences"
    )
    for why, count in meant.most_common():
        print(f"  deliberate ({count}): {why}")
    for name, (path, their_value, our_value) in unexpected:
        print(f"  UNEXPECTED in {name}: {path}")
        print(f"    published {their_value!r:.200}\n    ours      {our_value!r:.200}")
    return len(unexpected)


def plant(environment: Path, pipeline: Pipeline, **variables: str) -> dict[str, str]:
    """Gives the place of each planted credential that arrived, or that rests on the topic."""
    earlier = len(pipeline.records())
    lines = run_module("compare_planting", environment, pipeline, **variables)
    places = json.loads(lines[-1])
    events = [decode(record.value()) for record in pipeline.records()[earlier:]]
    stored = [{**each, "document": open_document(each, Keyring())} for each in events]
    pipeline.drain()
    arrived = pipeline.receiver.observations[:]
    pipeline.receiver.observations.clear()
    # Sending nothing would hide every credential.
    if len(arrived) < 0.9 * len(places):
        sys.exit(f"Only {len(arrived):,} of {len(places):,} altered results arrived.")
    print(f"GX {arrived[0]['tool_version']}, {len(places):,} planted credentials", end=": ")
    return {secret: places[secret] for secret in let_out(places, arrived + stored)}


def compare_credentials(ours: Path, published: Path, pipeline: Pipeline, gateway: Gateway) -> int:
    """Prints what each route lets out, and gives the number that the route before it hides."""
    allowed = plant(published, pipeline)
    print(f"the published plugin lets out {len(allowed):,}")
    unexpected = 0
    for route, environment, variables in (
        (ACTION, ours, {}),
        (GATEWAY, published, gateway.plugin_variables()),
    ):
        leaked = plant(environment, pipeline, **variables)
        print(f"{route} lets out {len(leaked):,}")
        for secret in sorted(leaked, key=leaked.__getitem__):
            print(f"  {'also let out' if secret in allowed else 'LEAKED'} {leaked[secret]}")
        unexpected += len(leaked.keys() - allowed.keys())
        allowed = leaked
    return unexpected


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--pair",
        nargs=2,
        action="append",
        type=Path,
        metavar=("OURS", "PUBLISHED"),
        help="two virtual environments with the same GX, one for each plugin; may be repeated",
    )
    parser.add_argument("--kafka", metavar="HOST:PORT", help="a broker, instead of starting one")
    parser.add_argument("--only", choices=("facts", "credentials"), help="one half of the check")
    arguments = parser.parse_args()
    pairs = [[path.absolute() for path in pair] for pair in arguments.pair or PAIRS]
    for environment in (path for pair in pairs for path in pair):
        if not (environment / "bin/python").exists():
            parser.error(f"{environment} is not a virtual environment: create it, or use --pair")
    with contextlib.ExitStack() as stack:
        bootstrap = arguments.kafka or stack.enter_context(Cluster()).bootstrap
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        pipeline = stack.enter_context(Pipeline(bootstrap, folder)).create_topics()
        gateway = Gateway(pipeline).wait_until_ready()
        unexpected = 0
        for pair in pairs:
            if arguments.only != "credentials":
                unexpected += sum(compare(*pair, pipeline, gateway, switch) for switch in SWITCHES)
            if arguments.only != "facts":
                unexpected += compare_credentials(*pair, pipeline, gateway)
    sys.exit(1 if unexpected else 0)


if __name__ == "__main__":
    main()
