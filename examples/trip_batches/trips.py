"""Validate single and multiple batches of monthly trips, and publish each result."""

import argparse
import os
import random
import re
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

os.environ.setdefault("GX_ANALYTICS_ENABLED", "false")
os.environ.setdefault("GE_USAGE_STATS", "false")

import great_expectations as gx
import pandas as pd

FILES = r".*(?P<year>\d{4})-(?P<month>\d{2})\.csv"
COLUMNS = ["pickup_datetime", "passenger_count", "fare_amount", "store_and_fwd_flag"]


def write_trips(folder):
    """January has 100 trips, February 200 and March 300, so a row count tells them apart."""
    chance = random.Random(1)
    for month in (1, 2, 3):
        times = pd.date_range(f"2024-{month}-01", periods=100 * month, freq="60min")
        trips = {
            "pickup_datetime": times,
            "passenger_count": [chance.randint(1, 6) for _ in times],
            "fare_amount": [round(chance.uniform(3, 60), 2) for _ in times],
            "store_and_fwd_flag": chance.choices("NY", k=len(times)),
        }
        pd.DataFrame(trips).to_csv(folder / f"trips_2024-{month:02}.csv", index=False)


def monthly_files(folder):
    """Each file by its `(year, month)`, oldest first."""
    matches = [(re.fullmatch(FILES, path.name), path) for path in folder.glob("*")]
    return dict(sorted((match.groups(), path) for match, path in matches if match))


def report(title, results):
    for result in results:
        identifiers = result.meta["active_batch_definition"]["batch_identifiers"]
        batch = {name: value for name, value in identifiers.items() if name != "dataframe"}
        counts = result.statistics
        passed = f"{counts['successful_expectations']} of {counts['evaluated_expectations']}"
        print(f"{title}: {passed} passed", batch or "")


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--trips",
        type=Path,
        metavar="FOLDER",
        help=f"your own *YYYY-MM.csv files, with the columns {', '.join(COLUMNS)}; only read",
    )
    own_folder = parser.parse_args(argv).trips
    if gx.__version__.startswith("0."):
        from on_gx_0x import run_all
    else:
        from on_gx_1x import run_all

    with tempfile.TemporaryDirectory() as scratch:
        folder = (own_folder or Path(scratch)).resolve()
        if not own_folder:
            write_trips(folder)
        files = monthly_files(folder)
        if not files:
            parser.error(f"{folder} has no file named like trips_2024-01.csv")
        try:
            frames = [pd.read_csv(path, usecols=COLUMNS) for path in files.values()]
        except ValueError as error:
            parser.error(f"a file in {folder} cannot be used: {error}")
        database = Path(scratch, "trips.db")
        with closing(sqlite3.connect(database)) as connection:
            pd.concat(frames).to_sql("trips", connection, index=False)
        runs = run_all(folder, FILES, list(files), f"sqlite:///{database}", frames[-1].head(50))
        for title, results in runs:
            report(title, results)


if __name__ == "__main__":
    main()
