"""Two ways in which a withheld value could be worked out from what does cross."""

import orjson
import pytest

from convalesce_rules import Rules, note_unknown_parameters, split
from tests.rules.documents import applied, column_rule, expectation, forwarded, judged, suite

NAMES = [f"Zelda{number}" for number in range(12)]


def test_a_chunk_remembers_that_any_argument_may_be_a_parameter():
    checks = (expectation("column_values_to_match_regex", column="c", regex=n) for n in NAMES)
    document = forwarded(suite(*checks))
    without_samples = Rules(send_samples=False)
    assert "Zelda" in str(applied(without_samples, document))
    note_unknown_parameters(document, "")
    chunks = split(document, lambda chunk: len(orjson.dumps(chunk)) <= 2_500)
    assert len(chunks) > 1
    assert "Zelda" not in str([applied(without_samples, chunk) for chunk in chunks])


@pytest.mark.parametrize("written", [NAMES, NAMES[::-1]])
def test_a_fingerprinted_set_does_not_keep_the_order_of_its_values(written):
    result = {"observed_value": written}
    expectation_result = expectation(
        "column_distinct_values_to_be_in_set", result, column="c", value_set=written
    )
    found = judged(column_rule("c", "fingerprint"), expectation_result)
    for prints in (
        found["expectation_config"]["kwargs"]["value_set"],
        found["result"]["observed_value"],
    ):
        assert len(set(prints) - set(NAMES)) == len(NAMES)
        assert prints == sorted(prints)
