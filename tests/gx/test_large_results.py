"""Results too big for one request: verdicts and counts arrive, and each cut is declared."""

import pandas as pd
import pytest

from convalesce_emit_gx import forward_validation_result
from tests.gx.delivery import merged, result_for, suites_in
from tests.gx.project import ROW_COUNT, suite_results


def arrived(delivery):
    chunks = delivery.observations()
    assert len({chunk["observation_id"] for chunk in chunks}) == 1
    assert len(chunks) == (chunks[0]["chunk_count"] or 1)
    (suite,) = suites_in(merged(chunks))
    assert result_for(suite, ROW_COUNT[0][0])["success"] is True
    assert suite["success"] is False
    return suite, [item["path"] for item in chunks[0]["excluded"]]


# GX itself needs about a minute for such a set, so the quick form enlarges a finished result.
@pytest.mark.parametrize("given_to_gx", [2, pytest.param(500_000, marks=pytest.mark.slow)])
def test_a_check_with_500_000_allowed_values(delivery, project, given_to_gx):
    allowed = [f"sku-{number:09}" for number in range(500_000)]
    kind = "expect_column_values_to_be_in_set"
    batch = project.frame(pd.DataFrame({"sku": [*allowed[:2], "unknown"]}))
    checks = [(kind, {"column": "sku", "value_set": allowed[:given_to_gx]}), *ROW_COUNT]
    result, validator = project.validate(batch, checks)
    (failed,) = [each for each in result.results if not each.success]
    failed.expectation_config.kwargs["value_set"] += allowed[given_to_gx:]
    assert forward_validation_result(result, validator)["status"] == "published"
    suite, declared = arrived(delivery)
    expectation_result = result_for(suite, kind)
    sent = expectation_result["expectation_config"]["kwargs"]["value_set"]
    assert (expectation_result["success"], expectation_result["result"]["unexpected_count"]) == (
        False,
        1,
    )
    assert expectation_result["result"]["partial_unexpected_list"] == ["unknown"]
    assert 0 < len(sent) < len(allowed)
    assert sent == allowed[: len(sent)]
    assert any(path.endswith("value_set") for path in declared)


def test_a_complete_result_with_450_000_failing_rows(delivery, project):
    count = 450_000
    kind = "expect_column_values_to_be_between"
    frame = pd.DataFrame({"total": range(-count, 0)})
    checks = [(kind, {"column": "total", "min_value": 0}), *ROW_COUNT]
    checked = project.run((project.frame(frame), checks), result_format="COMPLETE")
    suite, declared = arrived(delivery)
    result = result_for(suite, kind)["result"]
    (whole,) = [each.result for each in suite_results(checked)[0].results if not each.success]
    assert (result["element_count"], result["unexpected_count"]) == (count, count)
    shortened = [
        name
        for name in ("unexpected_list", "unexpected_index_list", "unexpected_index_query")
        if len(result[name]) < len(whole[name])
    ]
    assert shortened
    for name in shortened:
        assert any(path.endswith(f".{name}") for path in declared)
