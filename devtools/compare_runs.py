"""The runs that `devtools.compare` makes once with each plugin: whichever is installed sends them.

Prints each run's name once for every observation that it should cause.
"""

import shutil
import sys
from collections.abc import Callable, Iterator
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from convalesce_emit_gx import forward_validation_result
from tests.gx.project import EXPECTATIONS, ROW_COUNT, V1, Project, orders

Run = Callable[[Project], Any]

FORMATS: dict[str, Any] = {
    **{name: name for name in ("BOOLEAN_ONLY", "BASIC", "SUMMARY", "COMPLETE")},
    "COMPLETE with rows": {
        "result_format": "COMPLETE",
        "include_unexpected_rows": True,
        "unexpected_index_column_names": ["id"],
    },
}
NAMING = {"platform": "postgres", "dataset_name": "shop.public.orders", "platform_instance": "eu"}
QUERY = "SELECT * FROM orders WHERE id > 1"
ERRORS = [
    ("expect_column_values_to_be_unique", {"column": "absent"}),
    ("expect_column_max_to_be_between", {"column": "shop", "max_value": 3}),
]
VARIED = [
    ("expect_column_min_to_be_between", {"column": "placed", "min_value": "2024-01-01T01:00"}),
    ("expect_column_median_to_be_between", {"column": "total", "min_value": 0}),
    ("expect_column_value_lengths_to_equal", {"column": "note", "value": 1}),
    ("expect_column_most_common_value_to_be_in_set", {"column": "shop", "value_set": ["north"]}),
    ("expect_column_pair_values_to_be_equal", {"column_A": "id", "column_B": "total"}),
    ("expect_compound_columns_to_be_unique", {"column_list": ["shop", "state"]}),
    ("expect_table_columns_to_match_ordered_list", {"column_list": ["id", "total"]}),
    ("expect_column_values_to_be_of_type", {"column": "id", "type_": "int64"}),
    (
        "expect_column_quantile_values_to_be_between",
        {"column": "total", "quantile_ranges": {"quantiles": [0.5], "value_ranges": [[0, 9]]}},
    ),
]


def in_format(source: str, result_format: Any, project: Project) -> None:
    project.run((getattr(project, source)(), EXPECTATIONS), result_format=result_format)


def several_validations(project: Project) -> None:
    warehouse = project.sqlite()
    batches = [project.table(warehouse), project.query(QUERY, warehouse), project.files_by_month()]
    project.run(*[(batch, EXPECTATIONS) for batch in batches])


def varied_expectations(project: Project) -> None:
    project.run((project.frame(orders().astype({"placed": "datetime64[ns]"})), VARIED))


def varied_values(project: Project) -> None:
    frame = pd.DataFrame(
        {
            "amount": [Decimal("1.5")],
            "at": [pd.Timestamp("2024-01-02T03:04:05")],
            "raw": [b"ab"],
            "text": ["caf\u00e9"],
        }
    )
    checks = [("expect_column_values_to_be_null", {"column": name}) for name in frame]
    project.run((project.frame(frame), checks), result_format="COMPLETE")


def parameters(project: Project) -> None:
    filled = [(EXPECTATIONS[0][0], {"column": "state", "value_set": {"$PARAMETER": "states"}})]
    project.run((project.frame(), filled), parameters={"states": ["new"]})


def other_actions(project: Project) -> None:
    # Slack is told to speak only of failures, and this run passes.
    slack = {"slack_webhook": "http://127.0.0.1:9/hook", "notify_on": "failure"}
    if V1:
        from great_expectations.checkpoint import SlackNotificationAction, UpdateDataDocsAction

        before = [UpdateDataDocsAction(name="docs"), SlackNotificationAction(name="slack", **slack)]
    else:
        before = [
            {"name": "store", "action": {"class_name": "StoreValidationResultAction"}},
            {"name": "docs", "action": {"class_name": "UpdateDataDocsAction"}},
        ]
    project.run((project.table(), ROW_COUNT), before=before)


def forwarded(source: str, project: Project) -> None:
    result, validator = project.validate(getattr(project, source)(), EXPECTATIONS)
    result.result_url = "https://app.greatexpectations.io/validation-results/1"
    forward_validation_result(result, validator=validator, **NAMING)


def runs() -> Iterator[tuple[str, Run]]:
    for source in ("frame", "table"):
        for name, result_format in FORMATS.items():
            yield f"{source}, {name}", partial(in_format, source, result_format)
    for source in ("frame", "table", "files_by_month"):
        yield f"forwarded {source}", partial(forwarded, source)
    yield "named frame", lambda p: p.run((p.frame(), EXPECTATIONS), **NAMING)
    yield "query asset", lambda p: p.run((p.query(QUERY), EXPECTATIONS), result_format="COMPLETE")
    yield "one month's file", lambda p: p.run((p.files_by_month(2), EXPECTATIONS))
    yield "one month of a table", lambda p: p.run((p.table_by_month(2), EXPECTATIONS))
    yield "errors", lambda p: p.run((p.frame(), ERRORS))
    for run in (several_validations, varied_expectations, varied_values, parameters, other_actions):
        yield run.__name__.replace("_", " "), run
    if not V1:
        yield "run-time query", lambda p: p.run((p.block_config(query=QUERY), EXPECTATIONS))
        yield "run-time frame", lambda p: p.run((p.block_config(batch_data=orders()), EXPECTATIONS))


def main() -> None:
    # Both plugins get the same folder, since its path is one of the facts.
    folder = Path(sys.argv[1])
    for name, run in runs():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        run(Project(folder, saved=run is other_actions))
        for _ in range(3 if run is several_validations and not V1 else 1):
            print(name)


if __name__ == "__main__":
    main()
