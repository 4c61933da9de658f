"""Handles each part of a GX result, for GX 0.17.15 and later.

Each module lists the fields of its part in `Layout`s, beside the `Handler` of each field. A field
that no layout lists is *unclassified*, and is withheld wherever values are.

From the outside in: `envelope` (with `outcomes`), `validations` (with `batches`), and then an
expectation's `arguments`, `results` (with `samples`) and `exceptions`. All of them use `cells` for
a column's values, `queries` for SQL, and `trees` for free-form data.
"""
