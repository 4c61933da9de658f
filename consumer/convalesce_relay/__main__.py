"""Lets `python -m convalesce_relay` run the command line."""

from convalesce_relay.cli import main

main()
