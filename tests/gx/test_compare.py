"""The comparison with the published plugin must be able to fail."""

import pytest

from devtools.compare_facts import ABSENT, Difference, differences, why_meant


@pytest.mark.parametrize(
    ("ours", "found"),
    [
        ({"count": 1, "values": ["a"], "further": 2}, []),
        ({"count": 2, "values": ["a"]}, [("payload.count", 1, 2)]),
        ({"count": True, "values": ["a"]}, [("payload.count", 1, True)]),
        ({"count": 1, "values": []}, [("payload.values", ["a"], [])]),
        ({"values": ["a"]}, [("payload.count", 1, ABSENT)]),
    ],
)
def test_a_changed_or_missing_fact_is_found(ours, found):
    theirs = {"payload": {"count": 1, "values": ["a"]}}
    assert differences(theirs, {"payload": ours}) == (2, found)


def test_references_are_followed_and_ids_and_times_set_aside():
    run = {"run_time": "2024-01-01", "key": "s/20240101T000000.000000Z"}
    later = {"run_time": "2025-02-02", "key": "s/20250202T000000.000000Z"}
    theirs = {"observation_id": "1", "payload": [{**run, "$id": 7}, {"$ref": 7}]}
    assert differences(theirs, {"observation_id": "2", "payload": [later, later]}) == (4, [])


def test_withholding_is_meant_only_under_its_switch_and_as_a_marker():
    withheld = Difference("result.unexpected_index_query", "SELECT 1", {"redacted": True})
    assert why_meant("a run", withheld, "SEND_SOURCE")
    assert why_meant("a run", withheld, None) is None
    assert why_meant("a run", withheld._replace(ours="SELECT 2"), "SEND_SOURCE") is None
