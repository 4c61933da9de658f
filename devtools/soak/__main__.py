"""Runs the fault run from the command line. Exits with 1 if a result is unaccounted for."""

import argparse
import sys

from devtools.soak.faults import RECEIVER_FAULTS
from devtools.soak.run import soak

parser = argparse.ArgumentParser(description="Move events through Kafka while everything fails.")
DEFAULTS = {
    "seed": 1,
    "brokers": 3,
    "hosts": 20,
    "relays": 3,
    "gateways": 2,
    "events": 100_000,
    "seconds": 180,
}
for option, default in DEFAULTS.items():
    parser.add_argument(f"--{option}", type=int, default=default, help=f"default: {default}")
options = vars(parser.parse_args())

print(", ".join(f"{name} {value}" for name, value in options.items()), flush=True)
accounts = soak(**options)
for name, value in vars(accounts).items():
    if isinstance(value, dict):
        value = ", ".join(f"{kind}: {count}" for kind, count in value.items())
    print(f"{name.replace('_', ' '):<16}{value}")
if untried := set(RECEIVER_FAULTS) - set(accounts.receiver_faults):
    print(f"too short a run for the receiver to answer {untried}")
sys.exit(bool(untried or not accounts.passed))
