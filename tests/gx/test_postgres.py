import json
import os
import pwd
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest
import sqlalchemy as sa

from convalesce_emit_gx import forward_validation_result
from convalesce_rules import Rules
from tests.gx.delivery import result_for, suites_in
from tests.gx.project import EXPECTATIONS, ROW_COUNT, V1, orders
from tests.gx.rules_support import Lab
from tests.rules.documents import applied, column_rule

pytestmark = pytest.mark.slow

PASSWORD = "hunter2-postgres"
FACTS = {"warehouse": {"type": "postgres", "database": "postgres"}}


def server_binaries():
    folders = [Path(found).resolve().parent for found in [shutil.which("initdb")] if found]
    if shutil.which("pg_config"):
        folders.append(Path(subprocess.check_output(["pg_config", "--bindir"], text=True).strip()))
    for folder in folders:
        if (folder / "initdb").exists() and (folder / "pg_ctl").exists():
            return folder
    return pytest.skip("needs PostgreSQL's initdb and pg_ctl, on PATH or where pg_config says")


@pytest.fixture(scope="module")
def postgres_url():
    binaries = server_binaries()
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    # pytest's own temporary folder is closed to other users.
    with tempfile.TemporaryDirectory() as folder:
        owner = {}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            nobody = pwd.getpwnam("nobody")
            owner = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)

        def run(program, *arguments):
            command = [binaries / program, "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL, **owner)

        Path(folder, "password").write_text(PASSWORD)
        run("initdb", "-U", "tester", "--pwfile=password", "-A", "scram-sha-256", "--no-sync")
        run("pg_ctl", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k {folder}", "-w", "start")
        try:
            url = f"postgresql+psycopg2://tester:{PASSWORD}@127.0.0.1:{port}/postgres"
            with sa.create_engine(url, poolclass=sa.pool.NullPool).begin() as connection:
                orders().astype({"placed": "datetime64[ns]"}).to_sql(
                    "orders", connection, index=False
                )
            yield url
        finally:
            run("pg_ctl", "-m", "immediate", "stop")


@pytest.fixture
def warehouse(project, postgres_url):
    return project.sources.add_postgres("warehouse", connection_string=postgres_url)


def test_a_checkpoint_arrives_with_the_databases_facts(delivery, project, warehouse):
    with_rows = {"result_format": "COMPLETE", "include_unexpected_rows": True}
    project.run((project.table(warehouse), EXPECTATIONS), result_format=with_rows)
    observation = delivery.observation()
    payload = observation["payload"]
    (suite,) = suites_in(payload)
    assert payload["datasources"] == FACTS
    assert V1 or (payload["dialect_name"], payload["database"]) == ("postgresql", "postgres")
    assert suite["statistics"]["unsuccessful_expectations"] == 4
    assert result_for(suite, EXPECTATIONS[0][0])["result"]["unexpected_list"] == ["lost"]
    assert observation["excluded"] == []
    assert "failing-note" in json.dumps(observation)
    for private in (PASSWORD, "127.0.0.1", "passing-note"):
        assert private not in json.dumps(observation)


def test_one_month_of_a_split_table_is_forwarded(delivery, project, warehouse):
    forward_validation_result(*project.validate(project.table_by_month(2, warehouse), ROW_COUNT))
    payload = delivery.payload()
    assert payload["datasources"] == FACTS
    assert suites_in(payload)[0]["results"][0]["result"] == {"observed_value": 2}


def test_the_drivers_own_types_arrive_exactly(delivery, project, postgres_url):
    query = """select 12345678901234567890.12::numeric as amount, interval '90 minutes' as took,
        'ab'::bytea as raw, int4range(1, 3) as span, array[1, null] as items,
        '00000000-0000-0000-0000-000000000001'::uuid as id, 'NaN'::float as ratio"""
    with sa.create_engine(postgres_url, poolclass=sa.pool.NullPool).connect() as connection:
        rows = connection.execute(sa.text(query)).all()
    result, _ = project.validate_one(project.frame(), *EXPECTATIONS[0])
    result.result["unexpected_rows"] = rows
    forward_validation_result(result)
    assert delivery.suite()["results"][0]["result"]["unexpected_rows"] == [
        {
            "amount": "12345678901234567890.12",
            "took": 5400,
            "raw": "b'ab'",
            "span": "[1, 3)",
            "items": [1, None],
            "id": "00000000-0000-0000-0000-000000000001",
            "ratio": None,
        }
    ]


@pytest.mark.parametrize(
    "query",
    [
        "SELECT unnest(ARRAY[note]) FROM orders",
        "SELECT u FROM orders, unnest(ARRAY[note]) AS u",
        "SELECT to_jsonb(t) AS j FROM orders t",
        "SELECT j.value FROM orders t, json_each(row_to_json(t)) j",
        "SELECT * FROM (SELECT id, note FROM orders) AS x(i, j)",
        "SELECT DISTINCT ON (id) lower(note) AS n FROM orders",
        "SELECT n FROM orders, LATERAL (VALUES (note)) v(n)",
        f"SELECT note AS {'n' * 70} FROM orders",
    ],
)
def test_a_rule_covers_what_a_query_derives_from_its_column(postgres_url, tmp_path, query):
    lab = Lab(orders(), tmp_path)
    source = lab.sources.add_postgres("server", connection_string=postgres_url)
    check = ("unexpected_rows_expectation", {"unexpected_rows_query": query})
    asset = source.add_table_asset("orders", table_name="orders")
    document = lab.run(asset, [check], result_format="COMPLETE")
    assert "failing-note" in json.dumps(applied(Rules(), document))
    assert "failing-note" not in json.dumps(applied(column_rule("note", "count"), document))


@pytest.mark.parametrize("column", ["ssn", "ssn as v"])
def test_a_cast_error_does_not_quote_a_labelled_number(tmp_path, postgres_url, column):
    number, name = "219" + "099998", column.split()[-1]
    with sa.create_engine(postgres_url, poolclass=sa.pool.NullPool).begin() as connection:
        people = orders()[:1].assign(ssn=number)
        people.to_sql("people", connection, index=False, if_exists="replace")
    lab = Lab(orders(), tmp_path)
    source = lab.sources.add_postgres("pg", connection_string=postgres_url)
    query = f"select {name}::smallint as n from (select {column} from people) as p"
    check = ("expect_column_max_to_be_between", {"column": "n"})
    try:
        document = lab.run(source.add_query_asset("cast", query), [check])
    except Exception:
        assert not V1  # 0.x copies a query's rows first, and so raises before any result.
        return
    assert number in json.dumps(document)
    sent = json.dumps(applied(Rules(), document))
    assert number not in sent
    assert "out of range" in sent
