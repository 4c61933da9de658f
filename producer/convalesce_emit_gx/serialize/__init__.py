"""Converts GX's objects into plain JSON data.

`walk` copies the tree. It asks `containers` how to open each object, and `scalars` how to write
each single value.
"""
