"""Connects to Great Expectations, and builds a document from each result.

`v0` and `v1` are the checkpoint actions, and `autoforward` catches results without one. All three
hand their result to `forwarding`. `documents` builds its document, with the facts that
`datasources`, `parameters` and `notes` find. `loading` waits for GX to be imported.
"""
