"""Reads policies, and says which of their rules apply to a table and its columns.

`file` parses TOML into the `Policy` and `Rule` of `model`. `coverage` gives each column its level,
and matches names through `selectors`. `comparison` says what a change of policy would let through.
"""
