"""Reads SQL of any dialect: `lexer` splits it, `lineage` follows columns, `literals` hides values.

Import the module that you need. A host that never meets a query then loads none of them.
"""
