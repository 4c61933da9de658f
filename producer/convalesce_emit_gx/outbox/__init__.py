"""Keeps events on disk while Kafka or the gateway is unavailable, and publishes them later.

`entry` is the format of one file, and `store` the folder of them. `spool` fills and drains it for a
running host, and `flush` drains it for an operator's command.
"""
