"""The walk over a document, which masks and withholds in place.

`routes` says which documents need it. `walk` makes a frozen `Scope` for each validation and
expectation, and passes it to the `handlers`, each of which knows one part of a GX result.
`decision` says what happens to a column, `masker` what happens inside a text, and `repeats` finds
a hidden value elsewhere.
"""
