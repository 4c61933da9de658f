"""What the walk does in each part of a document, from GX 0.17.15 on.

Each module lists the fields of its part as `Layout`s, beside the handlers that they refer to. A
field that no layout lists is unclassified, and is withheld wherever values are.
"""
