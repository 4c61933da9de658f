"""Markers planted in real checkpoints, looked for wherever a result rests or is told of."""

import functools
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import quote_plus

import pandas as pd
import pytest
from great_expectations.checkpoint import actions
from sqlalchemy.dialects import registry
from sqlalchemy.dialects.sqlite.pysqlite import SQLiteDialect_pysqlite

from convalesce_events.sealing import generate_keys
from tests.gx.project import ROW_COUNT, V1, VERSION, Batch, orders
from tests.support.leaks import AT_REST, CLEAN_LOGS, CONTROL, Trail, markers_in, only_the_control

COMPLETE = {
    "result_format": "COMPLETE",
    "unexpected_index_column_names": ["id"],
    "include_unexpected_rows": True,
}
FAILING = [("expect_column_values_to_match_regex", {"column": "state", "regex": f"new|{CONTROL}"})]


class AnyUrlDialect(SQLiteDialect_pysqlite):
    """Opens one SQLite file whatever the URL says, so that any connection string can be used."""

    supports_statement_cache = True
    file = None

    def create_connect_args(self, url):
        return [str(self.file)], {}


class Explosive(str):
    """A value whose sum raises, with the message that the test chose."""

    message = ""

    def __add__(self, other):
        raise RuntimeError(self.message)


@pytest.fixture
def trail(bare_pipeline, monkeypatch, caplog):
    return Trail(bare_pipeline, monkeypatch, caplog)


@pytest.fixture
def file_server(project):
    handler = functools.partial(SimpleHTTPRequestHandler, directory=project.folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def whole(asset):
    return Batch(
        asset.add_batch_definition_whole_dataframe("all") if V1 else asset.build_batch_request()
    )


def raise_in_gx(project, message):
    Explosive.message = message
    frame = pd.DataFrame({"total": [Explosive("a"), Explosive("b")]}, dtype=object)
    check = ("expect_column_sum_to_be_between", {"column": "total", "min_value": 0})
    project.run((project.frame(frame), [check]))


def plant_in_other_actions(project, url, monkeypatch):
    """None of them sends: most wait for a success, and the API action's request is stubbed."""
    if not V1:
        action = {"module_name": __name__, "class_name": "Chatty", "url": f"{url}/CANARYwebhook"}
        project.run((project.frame(), FAILING), before=[{"name": "chat", "action": action}])
        return {"CANARYwebhook", "CANARYrouting"}
    answer = SimpleNamespace(status_code=200)
    monkeypatch.setattr(actions.APINotificationAction, "send_results", lambda *_: answer)
    quiet = {"notify_on": "success"}
    before = [
        actions.SlackNotificationAction(name="slack", slack_webhook=f"{url}/CANARYslack", **quiet),
        actions.MicrosoftTeamsNotificationAction(
            name="teams", teams_webhook=f"{url}/CANARYteams", **quiet
        ),
        actions.PagerdutyAlertAction(
            name="pager", api_key="CANARYpager", routing_key="CANARYrouting", **quiet
        ),
    ]
    planted = {"CANARYslack", "CANARYteams", "CANARYpager", "CANARYrouting"}
    if VERSION >= (1, 2, 6):  # Earlier checkpoints refuse this action.
        before.append(actions.APINotificationAction(name="api", url=f"{url}/CANARYapi"))
        planted.add("CANARYapi")
    project.run((project.frame(), FAILING), before=before)
    return planted


if not V1:

    class Chatty(actions.ValidationAction):
        """0.x passes on what earlier actions returned, but not their settings."""

        def __init__(self, data_context, url, name="chat"):
            self.data_context, self.name, self.url = data_context, name, url

        def _run(self, *_, **__):
            return {"status": f"posted to {self.url}", "routing_key": "CANARYrouting"}


def plant_in_connections(project):
    project.sqlite_url()
    AnyUrlDialect.file = project.folder / "warehouse.db"
    registry.impls["anydb"] = lambda: AnyUrlDialect
    odbc = quote_plus("Server=db;PWD={CANARYodbc;CANARYbrace}")
    connections = [
        "anydb://ann:CANARYat@CANARYslash/CANARYspace CANARYend@db/shop",
        f"anydb:///?odbc_connect={odbc}&options=password='CANARYlibpq CANARYquoted'",
        "anydb://db/shop?PRIVATE_KEY=CANARYprivate&passcode=CANARYcode&credentials_base64=CANARYjson"
        "&aws_secret_access_key=CANARYaws&mirror=https://CANARYtoken@host",
    ]
    reader = project.sources.add_pandas("connections")
    assets = [
        reader.add_sql_query_asset(f"asset{number}", sql="SELECT * FROM orders", con=connection)
        for number, connection in enumerate(connections)
    ]
    project.run(*((whole(asset), ROW_COUNT) for asset in assets))
    return markers_in(connections)


def plant_in_storage_options(project, url):
    orders().to_csv(project.folder / "orders.csv")
    options = {
        "key": "CANARYkey",
        "account_key": "CANARYaccount",
        "connection_string": "AccountName=a;AccountKey=CANARYazure;",
        "Cookie": "CANARYcookie",
        "PassPhrase": "CANARYphrase",
    }
    address = f"{url}/orders.csv?sig=CANARYsas"
    asset = project.sources.add_pandas("web").add_csv_asset(
        "orders", filepath_or_buffer=address, storage_options=options
    )
    project.run((whole(asset), ROW_COUNT))
    return markers_in(options, address)


def plant_in_sql(project):
    query = (
        "SELECT * FROM (SELECT *, '' AS password FROM orders) WHERE NOT Password = 'CANARYsql' "
        "/* identified by 'CANARYidentified', SECRET 'CANARYsecret' */"
    )
    failing_in_sql = ("expect_column_values_to_be_between", {"column": "gone", "min_value": 0})
    project.run((project.query(query), [*FAILING, failing_in_sql]), result_format=COMPLETE)
    return markers_in(query)


def plant_in_an_exception(project):
    message = "401 for Bearer CANARYbearer with " + str({"user": "ann", "password": "CANARYdict"})
    raise_in_gx(project, message)
    return markers_in(message)


def plant_rows(project):
    frame = orders().assign(state="CANARYstate", note="CANARYnote", shop="CANARYshop")
    checks = [
        *FAILING,
        ("expect_column_distinct_values_to_be_in_set", {"column": "shop", "value_set": ["north"]}),
    ]
    project.run((project.frame(frame), checks), result_format=COMPLETE)
    raise_in_gx(project, "cannot add CANARYraised")
    return {"CANARYstate", "CANARYnote", "CANARYshop", "CANARYraised"}


def test_no_credential_leaves_the_host_or_passes_the_relay(
    trail, project, file_server, monkeypatch
):
    trail.set_up_host()
    planted = {
        *plant_in_other_actions(project, file_server, monkeypatch),
        *plant_in_connections(project),
        *plant_in_storage_options(project, file_server),
        *plant_in_sql(project),
        *plant_in_an_exception(project),
    }
    assert markers_in(trail.unruled) == {*planted, CONTROL}
    assert trail.follow() == only_the_control()
    delivered = str(trail.pipeline.receiver.observations)
    for survivor in ("anydb://ann:***@db/shop", "NOT Password = '***'", "401 for Bearer *** with"):
        assert survivor in delivered
    assert trail.relay_unruled() == {CONTROL}


def test_with_source_off_the_query_stays_home(trail, project):
    trail.set_up_host(SEND_SOURCE="false")
    query = "SELECT * FROM orders WHERE shop != '{}'"
    project.run((project.query(query.format("CANARYasset")), FAILING), result_format=COMPLETE)
    project.run((project.pandas_query(query.format("CANARYpandas"), project.sqlite_url()), FAILING))
    broken = "SELECT id, json_extract(state, 'CANARYerror') AS state FROM orders"
    other = project.sources.add_sqlite(
        "other", connection_string=project.sqlite_url(), create_temp_table=False
    )
    project.run((project.query(broken, other), FAILING))
    assert markers_in(trail.unruled) == {"CANARYasset", "CANARYpandas", "CANARYerror", CONTROL}
    assert trail.follow() == only_the_control()
    assert trail.relay_unruled(SEND_SOURCE="false") == {CONTROL}


def test_with_samples_off_no_row_value_leaves(trail, project):
    trail.set_up_host(GX_SEND_SAMPLES="false")
    planted = plant_rows(project)
    assert markers_in(trail.unruled) == {*planted, CONTROL}
    assert trail.follow() == only_the_control()
    assert trail.relay_unruled(GX_SEND_SAMPLES="false") == {CONTROL}


def test_sealed_values_reach_the_receiver_and_show_nowhere_on_the_way(trail, project):
    public, private = generate_keys()
    trail.set_up_host(SEAL_PUBLIC_KEY=public)
    planted = plant_rows(project)
    assert trail.follow(SEAL_PRIVATE_KEYS=private) == {
        "receiver": {*planted, CONTROL},
        **{place: set() for place in AT_REST},
        **CLEAN_LOGS,
    }
