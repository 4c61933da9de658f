"""Publishes the results that GX has stored, without needing GX.

`job` runs an import. `store` lists the files, `project` reads the GX project around them,
`result_file` reads each one, and `bulk` publishes them.
"""
