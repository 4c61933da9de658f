"""Runs relays, commands and an operator in memory, under faults that a seed chooses."""
