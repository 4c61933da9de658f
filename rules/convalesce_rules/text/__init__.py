"""Knows names and values as text. The detectors, the SQL reader and the walk all build on it.

`names` has the name rule, and `neighbours` finds a value whose name stands beside it.
`randomness` tells generated text from words, `spans` marks the parts of a text to mask, and
`fingerprints` hashes a text with a key.
"""
