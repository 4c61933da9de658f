"""Runs real checkpoints under whichever plugin is installed, and prints the time in its action.

Usage: workload.py SHAPE RUNS [forward]. It imports nothing of ours, so both sides run it as it is.
"""

import json
import sys
import time

import great_expectations as gx
import numpy as np
import pandas as pd

import convalesce_emit_gx
from convalesce_emit_gx.action import ConvalesceValidationAction

ON_0X = gx.__version__.startswith("0.")
STATES = ["new", "paid", "shipped"]
ELEVEN = [
    *(("column_to_exist", {"column": name}) for name in ("id", "state", "total", "email")),
    *(("column_values_to_not_be_null", {"column": name}) for name in ("id", "state", "email")),
    ("column_values_to_be_in_set", {"column": "state", "value_set": STATES}),
    ("column_values_to_be_between", {"column": "total", "min_value": 0}),
    ("column_mean_to_be_between", {"column": "total", "min_value": 0, "max_value": 500}),
    ("table_row_count_to_be_between", {"min_value": 100}),
]


def orders(seed, rows=1_000):
    chance = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "id": np.arange(rows),
            "state": chance.choice([*STATES, "lost"], rows, p=[0.33, 0.33, 0.335, 0.005]),
            "total": chance.normal(100, 40, rows).round(2),
            "email": [f"user{number}@example.com" for number in chance.integers(0, 10**7, rows)],
        }
    )


def shape(name):
    """Expectations, a result format, and a frame for each seed."""
    if name == "small":
        return ELEVEN, "SUMMARY", orders
    if name == "failing-rows":
        check = ("column_values_to_match_regex", {"column": "email", "regex": "^staff"})
        return [check], "COMPLETE", lambda seed: orders(seed, 30_000)
    columns = [f"c{number}" for number in range(int(name) // 3)]
    checks = [
        check
        for column in columns
        for check in (
            ("column_values_to_not_be_null", {"column": column}),
            ("column_values_to_be_between", {"column": column, "min_value": -2.5}),
            ("column_mean_to_be_between", {"column": column, "min_value": -1, "max_value": 1}),
        )
    ]

    def wide(seed):
        values = np.random.default_rng(seed).normal(size=(1_000, len(columns))).round(3)
        return pd.DataFrame(values, columns=columns)

    return checks, "SUMMARY", wide


def runner_1x(context, checks, result_format, forward):
    asset = context.data_sources.add_pandas("shop").add_dataframe_asset("orders")
    expectations = [
        getattr(gx.expectations, f"expect_{name}".title().replace("_", ""))(**arguments)
        for name, arguments in checks
    ]
    suite = context.suites.add(gx.ExpectationSuite(name="orders", expectations=expectations))
    batch = asset.add_batch_definition_whole_dataframe("all")
    validation = context.validation_definitions.add(
        gx.ValidationDefinition(name="orders", data=batch, suite=suite)
    )
    if forward:
        return lambda frame: forward(
            validation.run(batch_parameters={"dataframe": frame}, result_format=result_format)
        )
    checkpoint = context.checkpoints.add(
        gx.Checkpoint(
            name="nightly",
            validation_definitions=[validation],
            actions=[ConvalesceValidationAction()],
            result_format=result_format,
        )
    )
    return lambda frame: checkpoint.run(batch_parameters={"dataframe": frame})


def runner_0x(context, checks, result_format, _):
    asset = context.sources.add_pandas("shop").add_dataframe_asset("orders")
    configure = gx.core.ExpectationConfiguration
    context.add_or_update_expectation_suite(
        "orders", expectations=[configure(f"expect_{name}", dict(args)) for name, args in checks]
    )
    action = {
        "module_name": "convalesce_emit_gx.action",
        "class_name": "ConvalesceValidationAction",
    }
    checkpoint = gx.checkpoint.Checkpoint(
        name="nightly",
        data_context=context,
        expectation_suite_name="orders",
        action_list=[{"name": "convalesce_emit", "action": action}],
    )
    return lambda frame: checkpoint.run(
        batch_request=asset.build_batch_request(dataframe=frame), result_format=result_format
    )


def main(name, runs, forward=None):
    calls = []

    def timed(function):
        def call(*arguments, **keywords):
            began, clock = time.time(), time.perf_counter()
            outcome = function(*arguments, **keywords)
            calls.append({"began": began, "seconds": time.perf_counter() - clock})
            assert outcome.get("status", "published") == "published", outcome
            return outcome

        return call

    ConvalesceValidationAction.run = timed(ConvalesceValidationAction.run)
    checks, result_format, frame = shape(name)
    run = (runner_0x if ON_0X else runner_1x)(
        gx.get_context(mode="ephemeral"),
        checks,
        result_format,
        forward and timed(convalesce_emit_gx.forward_validation_result),
    )
    for seed in range(int(runs)):
        run(frame(seed))
    print(json.dumps(calls))


if __name__ == "__main__":
    main(*sys.argv[1:])
