"""Runs the whole pipeline in one process, for `demo` and `dev`."""
