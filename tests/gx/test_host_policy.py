"""A host's policy on real checkpoints, followed through every place where a result rests."""

import pytest

from tests.gx.project import orders
from tests.support.leaks import CONTROL, Trail, markers_in, only_the_control

COMPLETE = {
    "result_format": "COMPLETE",
    "unexpected_index_column_names": ["id"],
    "include_unexpected_rows": True,
}


@pytest.mark.parametrize(
    ("policy", "crosses"),
    [('[[rule]]\ncolumn = "email"\nvalues = "fingerprint"\n', True), ("[[rule]\n", False)],
    ids=["a rule", "a broken file"],
)
def test_a_covered_value_rests_nowhere(
    bare_pipeline, monkeypatch, caplog, project, policy, crosses
):
    trail, file = Trail(bare_pipeline, monkeypatch, caplog), project.folder / "policy.toml"
    file.write_text(policy)
    trail.set_up_host(HOST_POLICY_FILE=file)
    checks = [
        ("expect_column_values_to_be_in_set", {"column": "email", "value_set": ["CANARYset"]}),
        ("expect_column_values_to_be_in_set", {"column": "state", "value_set": ["new"]}),
        ("expect_column_distinct_values_to_be_in_set", {"column": "email", "value_set": ["x"]}),
    ]
    frame = orders().assign(email="CANARYemail", state=CONTROL)
    query = "SELECT id, email AS contact FROM (SELECT id, 'CANARYliteral' AS email FROM orders)"
    renamed = [("expect_column_values_to_be_null", {"column": "contact"})]
    project.run((project.frame(frame), checks), result_format=COMPLETE)
    project.run((project.query(query), renamed), result_format=COMPLETE)
    assert markers_in(trail.unruled) == {CONTROL, "CANARYemail", "CANARYset", "CANARYliteral"}

    expected = only_the_control()
    if not crosses:
        expected |= {place: set() for place in expected if not place.endswith("log")}
    assert trail.follow() == expected
