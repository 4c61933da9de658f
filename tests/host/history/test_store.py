from pathlib import Path

import pytest

from convalesce_emit_gx.history.store import ResultStore
from convalesce_events.errors import SettingsError

CONFIG = """
validations_store_name: kept
stores:
  kept:
    store_backend: {class_name: TupleFilesystemStoreBackend, base_directory: ../history/}
datasources:
  old:
    execution_engine: {connection_string: "postgresql+psycopg2://me:${PASSWORD}@db/shop"}
  frames:
    execution_engine: {class_name: PandasExecutionEngine}
fluent_datasources:
  hidden: {type: snowflake, connection_string: "${URL}"}
  partly: {type: postgres, connection_string: "postgresql://db/${NAME}"}
"""


@pytest.fixture
def config(tmp_path):
    (tmp_path / "history").mkdir()
    (tmp_path / "gx").mkdir()
    return tmp_path / "gx" / "great_expectations.yml"


@pytest.mark.parametrize("given", ["", "gx", "gx/great_expectations.yml"])
def test_a_project_names_its_store_and_datasources(tmp_path, config, given):
    config.write_text(CONFIG.replace("\n", "\r\n"), encoding="utf-8-sig")
    store = ResultStore(tmp_path / given)
    assert store.results.resolve() == (tmp_path / "history").resolve()
    assert store.datasources == {
        "old": {"type": "postgres", "database": "shop"},
        "hidden": {"type": "snowflake", "database": None},
        "partly": {"type": "postgres", "database": None},
    }


def test_credentials_blocks_and_the_oldest_stores_are_read(tmp_path, config):
    (config.parent / "variables.yml").write_text("saved: {drivername: mysql+pymysql, database: hr}")
    config.write_text("""
config_variables_file_path: variables.yml
validations_store_name: kept
stores:
  kept:
    store_backend:
      {class_name: FixedLengthTupleFilesystemStoreBackend, base_directory: ../history/}
datasources:
  engine:
    execution_engine:
      credentials: {drivername: postgresql, host: db, password: "a@b/c", database: shop}
  older: {credentials: {drivername: snowflake, database: sales, query: {schema: eu}}}
  linked: {credentials: {url: "bigquery://acme/ads"}}
  saved: {credentials: "${saved}"}
  absent: {credentials: "${absent}"}
""")
    assert ResultStore(tmp_path).datasources == {
        "engine": {"type": "postgres", "database": "shop"},
        "older": {"type": "snowflake", "database": "sales", "schema": "eu"},
        "linked": {"type": "bigquery", "database": "acme", "schema": "ads"},
        "saved": {"type": "mysql", "database": "hr"},
    }


@pytest.mark.parametrize(
    ("given", "read"),
    [
        ("gx/uncommitted", "gx/uncommitted/kept"),
        ("gx/uncommitted/kept/orders", "gx/uncommitted/kept/orders"),
        ("gx/uncommitted/kept/orders/one.json", "gx/uncommitted/kept/orders/one.json"),
        ("history", None),
    ],
)
def test_a_path_in_or_around_the_store_belongs_to_its_project(tmp_path, config, given, read):
    config.write_text(CONFIG.replace("../history", "uncommitted/kept"))
    (tmp_path / "gx/uncommitted/kept/orders").mkdir(parents=True)
    (tmp_path / "gx/uncommitted/kept/orders/one.json").touch()
    store = ResultStore(tmp_path / given)
    assert store.results.resolve() == (tmp_path / (read or given)).resolve()
    assert bool(store.datasources) is bool(read)


def test_a_folder_of_projects_gives_each_ones_results_and_no_suites(tmp_path):
    for name, text in {"a": CONFIG, "b": CONFIG, "remote": CONFIG.replace("Files", "S")}.items():
        for file in ("history/result.json", "gx/expectations/suite.json"):
            (tmp_path / name / file).parent.mkdir(parents=True)
            (tmp_path / name / file).touch()
        (tmp_path / name / "gx" / "great_expectations.yml").write_text(text)
    skipped = []
    found = ResultStore(tmp_path).files(lambda path, _: skipped.append(path), set())
    assert [(Path(path).parts[-3], bool(store.datasources)) for store, path in found] == [
        ("a", True),
        ("b", True),
        ("remote", False),
    ]
    assert skipped == [str(tmp_path / "remote" / "gx")]


def test_variables_come_from_the_environment_and_then_the_file(tmp_path, config, monkeypatch):
    text = CONFIG.replace("../history/", "'${TOP}/$KEPT'")
    config.write_text(f"{text}config_variables_file_path: variables.yml\n")
    config.with_name("variables.yml").write_text("TOP: elsewhere\nKEPT: history\n")
    monkeypatch.setenv("TOP", str(tmp_path))
    assert ResultStore(tmp_path).results == (tmp_path / "history").resolve()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CONFIG.replace("Filesystem", "S3"), "copy the store's files"),
        (CONFIG.replace("../history", "elsewhere"), "cannot read .*elsewhere"),
        ("a: 1\npassword: [hunter2\n", "not valid YAML"),
        (CONFIG.replace("../history/", "'${UNSET_FOLDER}'"), "needs the variable 'UNSET_FOLDER'"),
        ("", "names no store"),
    ],
    ids=["remote", "missing", "broken", "unset", "empty"],
)
def test_a_project_that_cannot_be_read_is_refused_with_the_cause(tmp_path, config, text, cause):
    config.write_text(text)
    with pytest.raises(SettingsError, match=cause) as refusal:
        ResultStore(tmp_path)
    assert "hunter2" not in str(refusal.value)
