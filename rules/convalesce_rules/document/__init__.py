"""Knows where things are in a document. It describes GX's results, and applies no rule.

`validations` finds each suite's result, `expectations` and `observed` know the built-in
expectations, and `origins` finds the table or query that was checked. `markers` and `declarations`
define what stands for withheld data, and `levels` the degrees of withholding.
"""
