import pytest

from convalesce_events.config.settings import HostSettings
from convalesce_events.document import open_document
from convalesce_events.sealing import Keyring, Sealer, generate_keys
from tests.support.events import make_document

MARKER = "marker-value-7f3a"
ADDRESS = "ada@example.com"


@pytest.mark.parametrize("beside", [{}, {"GX_SEND_SAMPLES": "true"}])
def test_a_misspelt_switch_withholds(lone_host, caplog, beside):
    lone_host.configure(GX_SEND_SAMPLE="false", **beside).emit(make_document([MARKER]))
    assert MARKER not in lone_host.spooled_text()
    assert "did you mean CONVALESCE_GX_SEND_SAMPLES?" in caplog.text


@pytest.mark.parametrize("name", ["SEAL_PUBLICKEY", "SEAL_KEY", "PUBKEY"])
def test_a_seal_key_under_a_misspelt_name_still_seals(lone_host, caplog, name):
    public, _ = generate_keys()
    lone_host.configure(**{name: public}).emit()
    assert lone_host.spooled_event()["seal_key_id"] == Sealer(public).key_id
    assert f"CONVALESCE_{name} is not read" in caplog.text

    other, _ = generate_keys()
    lone_host.configure(**{name: public}, SEAL_PUBLIC_KEY=other).emit()
    assert lone_host.spooled_event()["seal_key_id"] == Sealer(other).key_id


@pytest.mark.parametrize("name", ["SEAL_PUBLIC_KEY_FLIE", "SEALED_SECRETS"])
def test_a_name_like_the_seal_keys_with_no_key_withholds_every_value(lone_host, name):
    lone_host.configure(**{name: "/run/key"}, SEND_SETTINGS="on").emit(make_document([MARKER]))
    assert MARKER not in lone_host.spooled_text()
    assert '"settings"' not in lone_host.spooled_text()


def test_other_tools_variables_stop_neither_a_host_nor_a_command(host):
    others = dict.fromkeys(("DBT_ENABLED", "AIRFLOW_ENABLED", "TRACING_ENABLED"), "false")
    others |= dict.fromkeys(("DISABLE_TELEMETRY", "DBT_DRY_RUN", "DBT_TIMEOUT", "LAUNDRY"), "1")
    assert host.configure(**others).emit(make_document([MARKER]))["status"] == "published"
    assert MARKER in str(open_document(host.events()[0], Keyring()))
    assert host.pipeline.run("flush", **others).returncode == 0


@pytest.mark.parametrize(
    ("name", "stops", "goes_on"),
    [("ENABLE", "false", "true"), ("GX_ENABLED", "0", "1"), ("DISABLED", "yes", "no")],
)
def test_a_guess_that_publishing_is_off_spools(host, name, stops, goes_on):
    held = [host.configure(**setting).emit() for setting in ({name: stops}, {"DRYRUN": "x"})]
    assert [result["status"] for result in held] == ["spooled"] * 2
    assert "did you mean CONVALESCE_ENABLED?" in held[0]["cause"]
    assert host.ids() == []
    assert host.configure(**{name: goes_on}).emit()["status"] == "published"


@pytest.mark.parametrize("value", ["1", "false", "x"])
def test_no_name_that_only_resembles_ours_drops_a_result(lone_host, value):
    for name in map(str.upper, HostSettings.declared()):
        for unknown in (f"DBT_{name}", f"{name}_DBT", f"NO_{name}", name[:-1], f"{name}X"):
            assert lone_host.configure(**{unknown: value}).emit()["status"] == "spooled", unknown


def test_a_label_with_a_credentials_name_is_masked(lone_host):
    hidden = dict.fromkeys(("db_password", "apiKey", "token", "Client-Secret"), MARKER)
    ordinary = {"team": "risk", "partition_key": "2024-05-01", "token_type": "bearer"}
    labels = ",".join(f"{name}={value}" for name, value in {**hidden, **ordinary}.items())
    lone_host.configure(LABELS=labels).emit(labels={"pwd": MARKER})
    masked = dict.fromkeys((*hidden, "pwd"), "***")
    assert lone_host.spooled_event()["labels"] == {**masked, **ordinary}


def test_a_misspelt_topic_keeps_results_off_the_default_one(host):
    spooled = host.configure(TOPIC=None, TOPICS=host.pipeline.topic).emit()
    assert "did you mean CONVALESCE_TOPIC?" in spooled["cause"]
    host.configure().flush()
    assert host.ids() == [spooled["observation_id"]]


def test_a_secret_under_a_misspelt_name_is_still_masked(lone_host):
    document = make_document()
    document["payload"]["kwargs"]["validation_result_suite"]["results"][0]["exception_info"] = {
        "raised_exception": True,
        "exception_message": f"could not use {MARKER} here",
    }
    lone_host.configure(INGEST_KY=MARKER).emit(document)
    assert "could not use *** here" in lone_host.spooled_text()


@pytest.mark.parametrize("name", ["COLOUR", "POLICY_FILE", "POLICY_FLIE"])
def test_a_strange_name_or_a_policy_file_only_warns_once(lone_host, caplog, name):
    lone_host.configure(**{name: "x"})
    for _ in range(2):
        lone_host.emit(make_document([MARKER]))
    assert MARKER in lone_host.spooled_text()
    assert caplog.text.count(f"CONVALESCE_{name} is") == 1


@pytest.mark.parametrize("command", ["run", "flush"])
def test_a_command_refuses_a_misspelt_variable(lone_host, command):
    done = lone_host.pipeline.run(command, POLICY_FLIE="policy.toml")
    assert done.returncode == 2
    assert "did you mean CONVALESCE_POLICY_FILE?" in done.stderr


@pytest.mark.parametrize(
    ("settings", "crosses"),
    [
        ({}, True),
        ({"MASK": "none"}, True),
        ({"MASK": "Card, EMAIL"}, False),
        ({"MASK": "emial"}, False),
        ({"MASKS": "none"}, False),
    ],
)
def test_personal_data_follows_the_mask_and_an_unreadable_one_masks_all(
    lone_host, settings, crosses
):
    lone_host.configure(**settings).emit(make_document([ADDRESS]))
    assert (ADDRESS in lone_host.spooled_text()) is crosses
