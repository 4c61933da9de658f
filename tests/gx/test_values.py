import array
import collections
import dataclasses
import datetime as dt
import enum
import ipaddress
import json
import pathlib
import re
import time
import uuid
from decimal import Decimal
from fractions import Fraction

import numpy as np
import orjson
import pandas as pd
import pytest
import sqlalchemy as sa
from great_expectations.core import ExpectationValidationResult, RunIdentifier
from hypothesis import given, settings
from hypothesis import strategies as st

from convalesce_emit_gx import forward_validation_result
from convalesce_emit_gx.serialize.walk import to_plain
from tests.gx.project import EXPECTATIONS, V1, suite_results

LEFT_OUT = {"redacted": True}


class Colour(enum.Enum):
    RED = "red"


class Size(enum.IntEnum):
    LARGE = 3


class Tier(str, enum.Enum):
    GOLD = "gold"


class Shouting(str):
    def __str__(self):
        return "not the value"


@dataclasses.dataclass
class Point:
    x: Decimal


def sql_row():
    with sa.create_engine("sqlite://").connect() as connection:
        return connection.execute(sa.text("select 1 as id, 'a' as name")).one()


FORMS = [
    (Decimal("12345678901234567890.12"), "12345678901234567890.12"),
    (Decimal("0.1"), 0.1),
    (Decimal("9007199254740993"), 9007199254740993),
    (Decimal("1E+400"), "1E+400"),
    (Decimal("1E-400"), "1E-400"),
    (2**64 - 1, 2**64 - 1),
    (2**64, "18446744073709551616"),
    (-(2**63) - 1, "-9223372036854775809"),
    ([10**5000], ["1" + "0" * 5000]),
    *[
        (missing, None)
        for missing in (
            *(float("nan"), float("inf"), -np.inf, np.float32("nan"), np.float64("inf")),
            *(Decimal("NaN"), Decimal("sNaN"), Decimal("Infinity"), pd.NaT, pd.NA),
            *(np.datetime64("NaT", "s"), np.timedelta64("NaT", "s"), np.ma.masked),
        )
    ],
    (np.int8(-3), -3),
    (np.uint64(2**64 - 1), 2**64 - 1),
    (np.bool_(True), True),
    (np.float64(0.1), 0.1),
    (np.float32(0.1), 0.10000000149011612),
    (np.float64(1e-20), 1e-20),
    (np.str_("a"), "a"),
    (np.array([[1, 2], [3, 4]]), [[1, 2], [3, 4]]),
    (np.array(7), 7),
    (np.array([1.5, np.nan]), [1.5, None]),
    (np.array(["2024-01-02", "NaT"], "datetime64[ns]"), ["2024-01-02T00:00:00.000000000", None]),
    (np.datetime64("2024-01-02"), "2024-01-02"),
    (np.dtype("int64"), "int64"),
    (dt.date(2024, 1, 2), "2024-01-02"),
    (dt.time(3, 4), "03:04:00"),
    (dt.datetime.fromisoformat("2024-01-02T03:04:05"), "2024-01-02T03:04:05"),
    (dt.datetime.fromisoformat("2024-01-02T03:04:05+05:30"), "2024-01-02T03:04:05+05:30"),
    (pd.Timestamp("2024-01-02T03:04:05.000000001"), "2024-01-02T03:04:05.000000001"),
    (pd.Timestamp("2024-01-02T03:04:05.5+01:00"), "2024-01-02T03:04:05.500000+01:00"),
    (pd.Timestamp(np.datetime64("12345-01-02T00:00:00")), "12345-01-02T00:00:00"),
    (dt.timedelta(days=-1, milliseconds=500), -86399.5),
    (pd.Timedelta(1), 1e-9),
    (np.timedelta64(90, "m"), 5400.0),
    (pd.Period("2024-01"), "2024-01"),
    (uuid.UUID(int=1), "00000000-0000-0000-0000-000000000001"),
    (b"ab\xff", r"b'ab\xff'"),
    (memoryview(b"ab"), "b'ab'"),
    (Fraction(1, 3), "1/3"),
    (1 + 2j, "(1+2j)"),
    (ipaddress.ip_address("127.0.0.1"), "127.0.0.1"),
    (pathlib.PurePosixPath("/data/a.csv"), "/data/a.csv"),
    (re.compile(r"\d+"), r"\d+"),
    ("caf\u00e9 \U0001f600", "caf\u00e9 \U0001f600"),
    ("bad\udc80name", r"bad\udc80name"),
    (Shouting("quiet"), "quiet"),
    (Colour.RED, "red"),
    (Size.LARGE, 3),
    (Tier.GOLD, "gold"),
    ({3}, [3]),
    (frozenset("a"), ["a"]),
    ((1, (2,)), [1, [2]]),
    (range(3), [0, 1, 2]),
    (array.array("i", [1]), [1]),
    (collections.OrderedDict(a=np.int64(1)), {"a": 1}),
    (Point(Decimal("1.5")), {"x": 1.5}),
    ({(1, "a"): 1, None: 2, 2.5: 3}, {"(1, 'a')": 1, "None": 2, "2.5": 3}),
    ({(np.int64(1), dt.date(2024, 1, 2)): 1}, {"(1, '2024-01-02')": 1}),
    ({"\udc80": 1, "\u00e9": 2}, {r"\udc80": 1, "\u00e9": 2}),
    ({1: "number", "1": "text"}, {"1 #1": "number", "1": "text"}),
    (pd.Index(["a", "b"]), ["a", "b"]),
    (pd.array([1, None], "Int64"), [1, None]),
    (
        pd.Series([2], pd.Index(["paid"], name="value"), name="count"),
        [{"value": "paid", "count": 2}],
    ),
    (sql_row(), {"id": 1, "name": "a"}),
]


def converted(value):
    excluded = []
    return to_plain(value, excluded), excluded


def strict_json(value):
    """Tells 1 from 1.0 and from true, and refuses what is not plain data."""
    return json.dumps(orjson.loads(orjson.dumps(value)), allow_nan=False), json.dumps(value)


@pytest.mark.parametrize(("value", "form"), FORMS, ids=[type(v).__name__ for v, _ in FORMS])
def test_a_value_has_one_form_alone_under_a_key_and_in_a_long_list(value, form):
    plain, excluded = converted([value, {"key": value}, [value] * 30])
    assert strict_json(plain) == strict_json([form, {"key": form}, [form] * 30])
    assert excluded == []


@pytest.mark.parametrize("zone", [None, dt.timezone.utc, "Asia/Kolkata"])
@pytest.mark.parametrize(
    "last",
    [
        pd.Timestamp("2024-01-02"),
        pd.Timestamp("2024-01-02T00:00:00+01:00"),
        pd.Timestamp("2024-01-02T00:00:00.000000001"),
        pd.Timestamp(np.datetime64("9999-12-31T00:00:00")),
        pd.NaT,
    ],
)
def test_a_long_list_of_timestamps_reads_as_each_does_alone(zone, last):
    times = list(pd.date_range("1969-12-31T23:59:50", periods=30, freq="750ms", tz=zone))
    for values in (times, [*times, last]):
        assert converted(values) == ([converted(value)[0] for value in values], [])


def test_every_form_reaches_the_receiver(delivery, project):
    result, _ = project.validate_one(project.frame(), *EXPECTATIONS[0])
    result.result["partial_unexpected_list"] = [value for value, _ in FORMS]
    assert forward_validation_result(result)["status"] == "published"
    (expectation_result,) = delivery.suite()["results"]
    assert expectation_result["result"]["partial_unexpected_list"] == [form for _, form in FORMS]


def test_a_checkpoints_exact_numbers_arrive_exactly(delivery, project):
    frame = pd.DataFrame({"amount": [Decimal("12345678901234567890.12")], "id": [2**70]})
    checks = [("expect_column_values_to_be_null", {"column": name}) for name in frame]
    project.run((project.frame(frame), checks))
    values = [result["result"]["partial_unexpected_list"] for result in delivery.suite()["results"]]
    assert values == [["12345678901234567890.12"], ["1180591620717411303424"]]


def test_times_do_not_depend_on_the_hosts_zone(monkeypatch):
    naive = dt.datetime.fromisoformat("2024-01-02T03:04:05")
    run_id = RunIdentifier("nightly", naive.replace(tzinfo=dt.timezone.utc))
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "XYZ-5:30")
        time.tzset()
        plain, _ = converted([naive, run_id])
    time.tzset()
    assert plain == [
        "2024-01-02T03:04:05",
        {"run_name": "nightly", "run_time": "2024-01-02T03:04:05+00:00"},
    ]


def test_a_frame_of_failing_rows_becomes_rows():
    rows = pd.DataFrame({"id": [2**60 + 1], "total": [np.nan], "at": [pd.Timestamp("2024-01-02")]})
    plain, excluded = converted(ExpectationValidationResult(result={"unexpected_rows": rows}))
    assert plain["result"]["unexpected_rows"] == [
        {"id": 2**60 + 1, "total": None, "at": "2024-01-02T00:00:00"}
    ]
    assert excluded == []


def test_frames_engines_and_contexts_are_left_out_and_declared(project):
    datasource = project.sqlite()
    live = {
        "frame": pd.DataFrame({"a": [1]}),
        "engine": datasource.get_engine(),
        "execution_engine": datasource.get_execution_engine(),
        "datasource": datasource,
        "context": project.context,
        "config": project.context.config,
        "batch": project.validate_one(project.frame(), *EXPECTATIONS[0])[1],
    }
    plain, excluded = converted({"meta": [live]})
    assert plain == {"meta": [dict.fromkeys(live, LEFT_OUT)]}
    assert excluded == [{"path": f"meta[0].{name}", "reason": "bulk data"} for name in live]


def test_an_unknown_or_broken_object_costs_only_itself():
    class Client:
        def __repr__(self):
            return "Client(password='hunter2')"

    class Broken(dict):
        def __iter__(self):
            raise RuntimeError("hunter2")

        keys = __iter__

    plain, excluded = converted({"a": Client(), "b": [Broken(x=1), 1], "c": {Client(): 2}})
    assert plain == {"a": LEFT_OUT, "b": [LEFT_OUT, 1], "c": {"Client": 2}}
    assert excluded == [
        {"path": "a", "reason": "Client has no JSON form"},
        {"path": "b[0]", "reason": "Broken could not be read"},
    ]


@pytest.mark.parametrize("padding", [0, 30])
def test_a_cycle_is_cut_but_a_repeat_is_written_in_full(padding):
    shared = {"n": [1]}
    looped = [shared, shared, *[0] * padding]
    looped.append({"back": looped})
    plain, excluded = converted(looped)
    assert plain == [shared, shared, *[0] * padding, {"back": LEFT_OUT}]
    assert plain[0] is not plain[1]
    assert excluded == [{"path": f"[{padding + 2}].back", "reason": "cycle"}]


def test_endless_nesting_is_cut():
    nested = []
    for _ in range(5000):
        nested = [nested]
    plain, excluded = converted(nested)
    assert orjson.dumps(plain).strip(b"[]") == b'{"redacted":true}'
    assert [item["reason"] for item in excluded] == ["nested too deeply"]


@settings(max_examples=150)
@given(st.decimals(allow_nan=False, allow_infinity=False) | st.integers(-(2**80), 2**80))
def test_no_digit_of_a_number_is_lost(number):
    written = orjson.dumps(converted(number)[0])
    assert Decimal(json.loads(written, parse_float=Decimal)) == number


@pytest.mark.parametrize("result_format", ["BOOLEAN_ONLY", "BASIC", "SUMMARY", "COMPLETE"])
def test_a_result_converts_to_what_gx_itself_writes(project, result_format, monkeypatch):
    monkeypatch.setenv("CONVALESCE_ENABLED", "false")
    checked = [*EXPECTATIONS, ("expect_column_values_to_be_unique", {"column": "absent"})]
    (result,) = suite_results(project.run((project.table(), checked), result_format=result_format))
    ours, excluded = converted(result)
    theirs = json.loads(json.dumps(result.to_json_dict()))
    for written in (ours, theirs):
        run_id = written["meta"]["run_id"]
        run_id["run_time"] = dt.datetime.fromisoformat(run_id["run_time"])
    assert (ours, excluded) == (theirs, [])


def test_rendered_content_and_conditions_convert_to_what_gx_itself_writes(project):
    condition = {"row_condition": "id > 1", "condition_parser": "pandas", "meta": {"log": [1]}}
    kind, arguments = EXPECTATIONS[0]
    result, _ = project.validate_one(project.frame(), kind, {**arguments, **condition})
    result.render()
    if not V1:
        result.expectation_config.rendered_content = result.rendered_content
    ours, excluded = converted(result)
    assert ours["rendered_content"]
    assert (ours, excluded) == (json.loads(json.dumps(result.to_json_dict())), [])
