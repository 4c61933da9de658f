"""Defines what hosts and relays agree on: the event, its bytes, and how to reach Kafka."""

__version__ = "0.3.0"
