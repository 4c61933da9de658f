import json
import sys
from decimal import Decimal

import pandas as pd
import pytest

from convalesce_emit_gx.serialize.walk import to_plain
from convalesce_rules import Rules
from tests.gx.delivery import result_for, suites_in
from tests.gx.project import EXPECTATIONS, orders
from tests.gx.rules_support import Lab
from tests.rules.documents import applied, column_rule

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    sql = pytest.importorskip("pyspark.sql", reason="needs pyspark")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        session = (
            sql.SparkSession.builder.master("local[1]")
            .config("spark.driver.host", "127.0.0.1")
            .config("spark.ui.enabled", "false")
            .config("spark.sql.shuffle.partitions", "1")
            .config("spark.sql.warehouse.dir", str(tmp_path_factory.mktemp("spark")))
            .getOrCreate()
        )
        yield session
        session.stop()


def test_a_spark_checkpoint_arrives_without_its_frame(spark, delivery, project):
    table = orders().dropna()
    frame = spark.createDataFrame(table.to_numpy().tolist(), list(table.columns))
    with_rows = {"result_format": "COMPLETE", "include_unexpected_rows": True}
    project.run((project.frame(frame, "spark"), EXPECTATIONS), result_format=with_rows)
    observation = delivery.observation()
    (suite,) = suites_in(observation["payload"])
    assert result_for(suite, EXPECTATIONS[0][0])["result"]["unexpected_list"] == ["lost"]
    assert suite["statistics"]["unsuccessful_expectations"] == 3
    assert "datasources" not in observation["payload"]
    assert "passing-note" not in json.dumps(observation)


def test_spark_rows_keep_their_names_and_a_frame_is_never_collected(spark):
    frame = spark.createDataFrame([(1, Decimal("1.5"))], ["id", "total"])
    excluded = []
    plain = to_plain({"rows": frame.collect(), "result": {"unexpected_rows": frame}}, excluded)
    assert plain["rows"] == [{"id": 1, "total": 1.5}]
    assert excluded == [{"path": "result.unexpected_rows", "reason": "bulk data"}]


@pytest.fixture(scope="module")
def lab(spark, tmp_path_factory):
    lab = Lab(pd.DataFrame({"id": [1]}), tmp_path_factory.mktemp("lab"))
    schema = "id int, state string, `tax id` string, user struct<email: string, plan: string>"
    schema += ", config struct<api_key: string>"
    rows = [(1, "kept", "ZQtax", ("ZQann@example.com", "gold"), ("plantedword",))]
    lab.frame = spark.createDataFrame(rows, schema)
    lab.spark = lab.sources.add_spark("cluster")
    return lab


def run(lab, name, **arguments):
    asset = lab.spark.add_dataframe_asset(lab.name("people"))
    form = {"result_format": "COMPLETE", "include_unexpected_rows": True}
    return lab.run(asset, [(f"expect_column_values_to_{name}", arguments)], result_format=form)


def failing(lab, column):
    if column == "id":  # 0.x shows no rows for a check on nulls.
        return run(lab, "be_between", column=column, max_value=0)
    return run(lab, "be_null", column=column)


@pytest.mark.parametrize("checked", ["id", "user", "user.email"])
def test_a_rule_covers_a_field_of_a_struct_whichever_column_was_checked(lab, checked):
    document = failing(lab, checked)
    assert "ZQann" in json.dumps(applied(Rules(), document))
    for level in ("count", "fingerprint"):
        assert "ZQann" not in json.dumps(applied(column_rule("email", level), document))


@pytest.mark.parametrize("checked", ["id", "config", "config.api_key"])
def test_a_credential_leaves_a_struct(lab, checked):
    document = failing(lab, checked)
    assert "plantedword" in json.dumps(document)
    assert "plantedword" not in json.dumps(applied(Rules(), document))


@pytest.mark.parametrize("column", ["tax id", "`tax id`"])
def test_an_index_query_that_names_a_covered_column_without_quotes_is_withheld(lab, column):
    document = run(lab, "not_be_in_set", column=column, value_set=["ZQtax"])
    assert "ZQtax" in json.dumps(document)
    assert "ZQtax" not in json.dumps(applied(column_rule("tax id", "count"), document))
