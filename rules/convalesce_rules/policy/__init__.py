"""Policies: their file format, their rules, and which of them apply to a table."""
