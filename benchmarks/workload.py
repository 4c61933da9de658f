"""Runs real checkpoints under whichever plugin is installed, and prints the time in its action.

Usage: python -m benchmarks.workload "SHAPE RUNS [forward|unsaved]"... It imports nothing of ours,
so both sides run it as it is. It prints a list of calls for each job. The first call also has
`cold_seconds`: importing the plugin, making its actions, and that call.
"""

import gc
import json
import sqlite3
import sys
import tempfile
import time

import great_expectations as gx
import numpy as np
import pandas as pd

from benchmarks import public
from benchmarks.cells import Cells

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


def orders_with_a_password(seed):
    """Orders with one new failing value. For an odd seed, it must be masked."""
    frame = orders(seed)
    frame.loc[0, "state"] = f"{'password' if seed % 2 else 'district'}=made-up-{seed}"
    return frame


def notes(seed, rows):
    """Support tickets, in which most lines have an id, a time, an amount or a link."""
    chance = np.random.default_rng(seed)
    forms = [
        "Customer called about order {0}; refund of {1}.50 EUR approved on 2024-03-{2:02}.",
        "Parcel {0} left at door {1}, see https://track.example.com/p/{0}?day={2}",
        "Zoë asked us to write to billing{1}@example.com before {2}:30 – no answer yet",  # noqa: RUF001
        "Login failed {2} times from 10.0.{2}.{1}; password was reset by support",
    ]
    numbers = chance.integers([10**8, 1, 1], [10**9, 250, 24], (rows, 3)).tolist()
    lines = [forms[place % len(forms)].format(*row) for place, row in enumerate(numbers)]
    return orders(seed, rows).assign(email=lines)


def checks_of(table):
    """A suite for a real table. About a third of its expectations fail, and list real values."""
    checks = [("table_row_count_to_be_between", {"min_value": 10})]
    for place, (name, cells) in enumerate([*table.dropna(axis=1, how="all").items()][:9]):
        column, is_number = {"column": name}, cells.dtype.kind in "if"
        checks.append(("column_values_to_not_be_null", column))
        if place % 3 == 1:
            checks.append(("column_unique_value_count_to_be_between", {**column, "min_value": 2}))
        elif is_number:
            bounds = {"min_value": float(cells.quantile(0.05))}
            checks.append(("column_values_to_be_between", {**column, **bounds}))
        else:
            bounds = {"max_value": int(cells.str.len().quantile(0.9))}
            checks.append(("column_value_lengths_to_be_between", {**column, **bounds}))
    return checks


def cells_frame(kind, data_set, rows):
    def frame(seed):
        make = getattr(Cells(data_set, seed), kind)
        return pd.DataFrame({"detail": [make() for _ in range(int(rows))]})

    return frame


def shape(name):
    """Expectations, a result format, and a frame for each seed."""
    if name in ("small", "sql"):
        return ELEVEN, "SUMMARY", orders
    if name == "half-masked":
        return ELEVEN, "SUMMARY", orders_with_a_password
    kind, _, rows = name.partition(":")
    if kind == "cells":
        form = "SUMMARY" if rows.endswith(":20") else "COMPLETE"
        check = ("column_values_to_be_in_set", {"column": "detail", "value_set": ["none"]})
        return [check], form, cells_frame(*rows.split(":"))
    if kind in ("failing-rows", "free-text", "indexed-rows"):
        check = ("column_values_to_match_regex", {"column": "email", "regex": "^staff"})
        form = {"result_format": "COMPLETE"}
        if kind == "indexed-rows":
            form["unexpected_index_column_names"] = ["id", "state"]
        frame = notes if kind == "free-text" else orders
        return [check], form, lambda seed: frame(seed, int(rows or 30_000))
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


def add_asset(sources, database, query):
    if database is None:
        return sources.add_pandas("shop").add_dataframe_asset("orders")
    source = sources.add_sqlite("shop", connection_string=f"sqlite:///{database}")
    if query:
        return source.add_query_asset("orders", query=query)
    return source.add_table_asset("orders", table_name="orders")


def runner_1x(context, database, query, checks, result_format, forward, is_saved):
    from convalesce_emit_gx.action import ConvalesceValidationAction

    asset = add_asset(context.data_sources, database, query)
    expectations = [
        getattr(gx.expectations, f"expect_{name}".title().replace("_", ""))(**arguments)
        for name, arguments in checks
    ]
    suite = gx.ExpectationSuite(name="orders", expectations=expectations)
    whole = getattr(asset, f"add_batch_definition_whole_{'table' if database else 'dataframe'}")(
        "all"
    )
    if not is_saved:
        return lambda batch: forward(
            whole.get_batch(batch).validate(suite, result_format=result_format)
        )
    validation = context.validation_definitions.add(
        gx.ValidationDefinition(name="orders", data=whole, suite=context.suites.add(suite))
    )
    if forward:
        return lambda batch: forward(
            validation.run(batch_parameters=batch, result_format=result_format)
        )
    checkpoint = context.checkpoints.add(
        gx.Checkpoint(
            name="nightly",
            validation_definitions=[validation],
            actions=[ConvalesceValidationAction()],
            result_format=result_format,
        )
    )
    return lambda batch: checkpoint.run(batch_parameters=batch)


def runner_0x(context, database, query, checks, result_format, *_):
    asset = add_asset(context.sources, database, query)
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
    return lambda batch: checkpoint.run(
        batch_request=asset.build_batch_request(**batch), result_format=result_format
    )


def timed(function, calls):
    def call(*arguments, **keywords):
        began, clock, cpu = time.time(), time.perf_counter(), time.process_time()
        outcome = function(*arguments, **keywords)
        seconds, cpu = time.perf_counter() - clock, time.process_time() - cpu
        calls.append({"began": began, "seconds": seconds, "cpu_seconds": cpu})
        assert (outcome or {}).get("status", "published") == "published", outcome
        return outcome

    return call


def run_checkpoints(checks, result_format, frames, asset, forward, is_saved):
    """Runs one suite on each frame. A database stores the first, and is read each time."""
    with tempfile.NamedTemporaryFile() as file:
        database = query = None
        if asset != "pandas":
            database = file.name
            frames[0].to_sql("orders", sqlite3.connect(database))
        if asset == "query":
            columns = ", ".join(f'o."{name}"' for name in frames[0])
            query = f'SELECT {columns} FROM orders o WHERE o."index" >= 0 ORDER BY 1'
        context = gx.get_context(mode="ephemeral")
        runner = runner_0x if ON_0X else runner_1x
        run = runner(context, database, query, checks, result_format, forward, is_saved)
        for frame in frames:
            run({} if database else {"dataframe": frame})


def run_job(forward, name, runs, mode=None):
    forwarding = (mode and forward, mode != "unsaved")
    if name.startswith("table:"):  # Each of the set's three tables has a third of the runs.
        _, asset, data_set = name.split(":")
        for table in (public.table(data_set, number) for number in range(3)):
            frames = [table.sample(frac=0.3, random_state=seed) for seed in range(int(runs) // 3)]
            run_checkpoints(checks_of(table), "SUMMARY", frames, asset, *forwarding)
        return
    checks, result_format, frame = shape(name)
    frames = [frame(seed) for seed in range(int(runs))]
    run_checkpoints(
        checks, result_format, frames, "sql" if name == "sql" else "pandas", *forwarding
    )


def main(*jobs):
    # What importing GX left for the collector is charged to neither side.
    gc.collect()
    clock = time.perf_counter()
    import convalesce_emit_gx
    from convalesce_emit_gx.action import ConvalesceValidationAction as Action

    setting_up, calls, by_job = [{"seconds": time.perf_counter() - clock}], [], []
    Action.__init__ = timed(Action.__init__, setting_up)
    Action.run = timed(Action.run, calls)
    forward = timed(lambda result: convalesce_emit_gx.forward_validation_result(result), calls)
    for job in jobs:
        run_job(forward, *job.split())
        if not by_job:
            calls[0]["cold_seconds"] = sum(call["seconds"] for call in [*setting_up, calls[0]])
        by_job.append(calls.copy())
        calls.clear()
    print(json.dumps(by_job))


if __name__ == "__main__":
    main(*sys.argv[1:])
