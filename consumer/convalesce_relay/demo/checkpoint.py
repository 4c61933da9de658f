"""Runs a small real checkpoint with our action, on whichever GX is installed."""

import contextlib
import io
from typing import Any

import great_expectations as gx
import pandas as pd

from convalesce_emit_gx.action import ConvalesceValidationAction

POLICY = """\
[[rule]]
column = "postcode"
values = "shape"

[[rule]]
content = "email"
values = "count"
"""

_ORDERS = {
    "id": [1, 2, 3, 4],
    "state": ["new", "paid", "lost", "paid"],
    "total": [12.5, 30.0, -3.0, 8.25],
    "postcode": ["10115", "75001", "SW1A 1AA", "28013"],
    "note": ["gift", "", "refund to ann@example.com", "leave at door"],
}
_EXPECTATIONS: dict[str, dict[str, Any]] = {
    "expect_column_values_to_be_unique": {"column": "id"},
    "expect_column_values_to_be_in_set": {"column": "state", "value_set": ["new", "paid"]},
    "expect_column_values_to_be_between": {"column": "total", "min_value": 0},
    "expect_column_values_to_match_regex": {"column": "postcode", "regex": "^[0-9]{5}$"},
    "expect_column_value_lengths_to_be_between": {"column": "note", "max_value": 20},
    "expect_table_row_count_to_be_between": {"min_value": 1},
}


def run_checkpoint() -> str:
    """Runs the checkpoint, and gives the version of GX that ran it."""
    run = _on_0x if gx.__version__.startswith("0.") else _on_1x
    context = gx.get_context(mode="ephemeral")
    # GX draws its progress bars there.
    with contextlib.redirect_stderr(io.StringIO()):
        run(context, pd.DataFrame(_ORDERS))
    return str(gx.__version__)


def _on_1x(context: Any, frame: Any) -> None:
    asset = context.data_sources.add_pandas("shop").add_dataframe_asset("orders")
    suite = context.suites.add(gx.ExpectationSuite(name="orders"))
    for name, arguments in _EXPECTATIONS.items():
        suite.add_expectation(getattr(gx.expectations, name.title().replace("_", ""))(**arguments))
    batch = asset.add_batch_definition_whole_dataframe("all")
    validation = context.validation_definitions.add(
        gx.ValidationDefinition(name="orders", data=batch, suite=suite)
    )
    checkpoint = gx.Checkpoint(
        name="demo", validation_definitions=[validation], actions=[ConvalesceValidationAction()]
    )
    context.checkpoints.add(checkpoint).run(batch_parameters={"dataframe": frame})


def _on_0x(context: Any, frame: Any) -> None:
    asset = context.sources.add_pandas("shop").add_dataframe_asset("orders")
    context.add_or_update_expectation_suite(
        "orders",
        expectations=[
            gx.core.ExpectationConfiguration(name, arguments)
            for name, arguments in _EXPECTATIONS.items()
        ],
    )
    action = {
        "module_name": "convalesce_emit_gx.action",
        "class_name": "ConvalesceValidationAction",
    }
    gx.checkpoint.Checkpoint(
        name="demo",
        data_context=context,
        expectation_suite_name="orders",
        batch_request=asset.build_batch_request(dataframe=frame),
        action_list=[{"name": "convalesce_emit", "action": action}],
    ).run()
