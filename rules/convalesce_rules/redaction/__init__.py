"""Walks a document, and masks or withholds its parts in place.

`routes` says whether a document needs the walk at all. `walk` makes a frozen `Scope` for each
validation, and passes it to the `handlers`, each of which knows one part of a GX result.

The handlers ask the other modules. `decision` gives a column its level, `checks` says which columns
an expectation checks, `batch` judges partition values and batch ids, and `options` judges a value
by its place among a library's options. `masker` changes the inside of one text, with `fingerprints`
for its keyed hashes. `repeats` finds a hidden value elsewhere in the document.
"""
