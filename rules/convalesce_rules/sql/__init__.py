"""Reads SQL of any dialect, without knowing which one it is.

`lexer` splits a query into tokens, and `grammar` groups those into clauses. `lineage` says what
each column derives from, by the `graph` that `graph_reader` builds. `literals` takes the values out
of a query, `credentials` says which of them are secrets, and `keys` which of them are names.

Import the module that you need. A host that never meets a query then loads none of them.
"""
