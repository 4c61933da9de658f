"""Check a day of GitHub-archive events with a saved checkpoint, on GX 0.18 or 1.x."""

import argparse
import os
import random
import sys
from datetime import date, timedelta
from pathlib import Path

os.environ.setdefault("GX_ANALYTICS_ENABLED", "false")
os.environ.setdefault("GE_USAGE_STATS", "false")

import great_expectations as gx
import pandas as pd
from great_expectations.checkpoint import Checkpoint

# A saved 1.x checkpoint can be loaded only after this import.
from convalesce_emit_gx.action import ConvalesceValidationAction

NAME = "github_events"
FILES = r"events_(?P<year>\d{4})-(?P<month>\d{2})-(?P<day>\d{2})\.parquet"
COLUMNS = ["type", "actor", "repo", "created_at"]
TIME_FORMAT = "%Y-%m-%dT%H:%M:%SZ"
EVENT_TYPES = [
    "CommitCommentEvent",
    "CreateEvent",
    "DeleteEvent",
    "ForkEvent",
    "GollumEvent",
    "IssueCommentEvent",
    "IssuesEvent",
    "MemberEvent",
    "PublicEvent",
    "PullRequestEvent",
    "PullRequestReviewCommentEvent",
    "PullRequestReviewEvent",
    "PushEvent",
    "ReleaseEvent",
    "WatchEvent",
]
TIERS = {
    "blocking": [
        *[("expect_column_to_exist", {"column": name}) for name in COLUMNS],
        *[("expect_column_values_to_not_be_null", {"column": name}) for name in COLUMNS],
    ],
    "warning": [
        ("expect_column_values_to_be_in_set", {"column": "type", "value_set": EVENT_TYPES}),
        (
            "expect_column_values_to_match_strftime_format",
            {"column": "created_at", "strftime_format": TIME_FORMAT},
        ),
    ],
    "informational": [
        ("expect_table_row_count_to_be_between", {"min_value": 1_000, "max_value": 500_000}),
    ],
}


def write_next_day(data, unknown_type):
    day = date(2024, 1, 1) + timedelta(days=len(list(data.glob("events_*.parquet"))))
    chance = random.Random(day.toordinal())
    times = pd.date_range(day, periods=2_000, freq="40s")
    events = pd.DataFrame(
        {
            "type": chance.choices(EVENT_TYPES, k=len(times)),
            "actor": [f"user-{chance.randrange(500)}" for _ in times],
            "repo": [f"org/repo-{chance.randrange(100)}" for _ in times],
            "created_at": times.strftime(TIME_FORMAT),
        }
    )
    if unknown_type:
        events.loc[7, "type"] = "MysteryEvent"
    events.to_parquet(data / f"events_{day}.parquet")


def run_on_1x(folder, data):
    from great_expectations.checkpoint import UpdateDataDocsAction

    context = gx.get_context(mode="file", project_root_dir=folder)
    if not context.checkpoints.all():
        datasource = context.data_sources.add_pandas_filesystem("archive", base_directory=data)
        days = datasource.add_parquet_asset("events").add_batch_definition_daily("days", FILES)
        suite = gx.ExpectationSuite(NAME)
        for tier, checks in TIERS.items():
            for kind, arguments in checks:
                expectation = getattr(gx.expectations, kind.title().replace("_", ""))
                suite.add_expectation(expectation(**arguments, meta={"tier": tier}))
        definition = gx.ValidationDefinition(name=NAME, data=days, suite=context.suites.add(suite))
        context.checkpoints.add(
            Checkpoint(
                name=NAME,
                validation_definitions=[context.validation_definitions.add(definition)],
                actions=[UpdateDataDocsAction(name="docs"), ConvalesceValidationAction()],
            )
        )
    (result,) = context.checkpoints.get(NAME).run().run_results.values()
    return context, result


def run_on_0x(folder, data):
    from great_expectations.core import ExpectationConfiguration

    context = gx.get_context(project_root_dir=folder)
    datasource = context.sources.add_or_update_pandas_filesystem("archive", base_directory=data)
    asset = datasource.add_parquet_asset(
        "events", batching_regex=FILES, order_by=["year", "month", "day"]
    )
    expectations = [
        ExpectationConfiguration(kind, dict(arguments), meta={"tier": tier})
        for tier, checks in TIERS.items()
        for kind, arguments in checks
    ]
    context.add_or_update_expectation_suite(NAME, expectations=expectations)
    publish = {
        "module_name": "convalesce_emit_gx.action",
        "class_name": "ConvalesceValidationAction",
    }
    # Not SimpleCheckpoint, which ignores action_list without a word.
    checkpoint = Checkpoint(
        name=NAME,
        data_context=context,
        # The request matches every file, and GX validates only the last.
        validations=[
            {"batch_request": asset.build_batch_request(), "expectation_suite_name": NAME}
        ],
        action_list=[
            {"name": "store", "action": {"class_name": "StoreValidationResultAction"}},
            {"name": "docs", "action": {"class_name": "UpdateDataDocsAction"}},
            {"name": "convalesce", "action": publish},
        ],
    )
    context.add_or_update_checkpoint(checkpoint=checkpoint)
    (result,) = context.get_checkpoint(NAME).run().list_validation_results()
    return context, result


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to keep the data and the GX project")
    parser.add_argument("--unknown-type", action="store_true", help="spoil one event's type")
    arguments = parser.parse_args(argv)
    folder = arguments.folder.resolve()
    data = folder / "data"
    data.mkdir(parents=True, exist_ok=True)
    write_next_day(data, arguments.unknown_type)

    run = run_on_0x if gx.__version__.startswith("0.") else run_on_1x
    context, result = run(str(folder), data)

    failed = [each for each in result.results if not each.success]
    print(f"{len(result.results) - len(failed)} of {len(result.results)} passed")
    for each in failed:
        config = each.expectation_config
        print(
            f"{config.meta['tier']}: {config.kwargs.get('column', 'table')}",
            each.result.get("partial_unexpected_list", ""),
        )
    print("Data Docs:", context.get_docs_sites_urls()[0]["site_url"])
    return int(any(each.expectation_config.meta["tier"] == "blocking" for each in failed))


if __name__ == "__main__":
    sys.exit(main())
