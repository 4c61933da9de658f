"""Reads the `CONVALESCE_*` variables that hosts and relays share.

`settings` declares each one, with the parsers in `fields`. `environment` reads them, `names`
catches misspelt ones, and `installation` notices the published plugin.
"""
