import uuid

import pytest
from hypothesis import given
from hypothesis import strategies as st

from convalesce_emit_gx.events import Header
from convalesce_events.codec import decode, encode
from tests.support.events import make_document

NAMES = "success results type kwargs column column_list meta element_count raised_exception"
odd = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(NAMES.split()), inner)
    ),
    max_leaves=6,
)


def event_of(document):
    return decode(
        encode(Header(document, uuid.uuid4(), "1.25.0", host="worker-1").event_for(document))
    )


def expectation_of(**fields):
    document = make_document()
    document["payload"]["kwargs"]["validation_result_suite"]["results"][0].update(fields)
    return event_of(document)["expectations"][0]


def test_the_header_has_names_verdicts_and_counts_and_no_values():
    event = event_of(make_document(["marker-a", "marker-b"]))
    assert event["success"] is False
    assert event["validations"] == [
        {"suite": "orders", "datasource": "warehouse", "asset": "orders", "success": False}
    ]
    assert event["expectations"] == [
        {
            "validation": 0,
            "type": "expect_column_values_to_be_in_set",
            "column": "state",
            "verdict": "FAILED",
            "element_count": 4,
            "unexpected_count": 2,
            "id": None,
            "severity": None,
        }
    ]
    assert b"marker" not in encode(event)


@pytest.mark.parametrize(
    ("fields", "verdict"),
    [
        ({"success": True}, "PASSED"),
        ({"success": None}, "FAILED"),
        ({"exception_info": {"raised_exception": True}}, "ERRORED"),
        ({"exception_info": {"('a.metric', 'id', ())": {"raised_exception": True}}}, "ERRORED"),
        ({"exception_info": {"('a.metric', 'id', ())": {"raised_exception": False}}}, "FAILED"),
    ],
)
def test_errored_is_told_from_failed(fields, verdict):
    assert expectation_of(**fields)["verdict"] == verdict


@pytest.mark.parametrize(
    ("arguments", "column"),
    [
        ({"column_A": "start", "column_B": "end"}, "start,end"),
        ({"column_list": ["a", "b", "c"]}, "a,b,c"),
        ({"column": 0}, "0"),
        ({"min_value": 1}, None),
    ],
)
def test_columns(arguments, column):
    config = {"expectation_type": "expect_old_style", "kwargs": arguments}
    expectation = expectation_of(expectation_config=config)
    assert (expectation["type"], expectation["column"]) == ("expect_old_style", column)


@pytest.mark.parametrize(
    "identifier", ["nightly", {"configuration_key": "nightly"}, {"resource_name": "nightly"}]
)
def test_a_0x_checkpoint_is_named(identifier):
    document = make_document()
    document["payload"]["kwargs"]["checkpoint_identifier"] = identifier
    assert event_of(document)["checkpoint"] == "nightly"


@given(odd, odd, odd, odd)
def test_any_odd_document_still_gets_a_header(config, result, raised, other):
    expectation_result = {"expectation_config": config, "result": result, "exception_info": raised}
    suite = {
        "results": [expectation_result, other],
        "meta": other,
        "success": other,
        "suite_name": other,
    }
    arguments = {"validation_result_suite": suite, "checkpoint_identifier": other}
    event = event_of({"payload": {"kwargs": arguments, "dataset_name": other}, "excluded": []})
    assert len(event["validations"]) == 1
    assert len(event["expectations"]) == 1 + isinstance(other, dict)
