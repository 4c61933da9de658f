import os

import pytest

from convalesce_emit_gx.emit import emit
from convalesce_emit_gx.history.bulk import BulkPublisher
from convalesce_events.errors import SettingsError
from tests.support.events import make_document, suite_result
from tests.support.leaks import AT_REST, CLEAN_LOGS, CONTROL, Trail, markers_in

POLICY = '[[rule]]\ncolumn = "email"\nvalues = "count"\n'


def document():
    """Each column fails with a marker of its own."""
    whole = make_document()
    results = whole["payload"]["kwargs"]["validation_result_suite"]["results"] = []
    for column, marker in (("email", "CANARYemail"), ("name", "CANARYname"), ("state", CONTROL)):
        results += suite_result([marker])["results"]
        results[-1]["expectation_config"]["kwargs"]["column"] = column
    return whole


def spooled_markers(host):
    assert host.emit(document())["status"] == "spooled"
    return markers_in(host.spooled_text())


@pytest.fixture
def policy(tmp_path):
    return tmp_path / "host-policy.toml"


def test_a_covered_value_rests_nowhere_and_the_relays_policy_applies_on_top(
    bare_pipeline, monkeypatch, caplog, policy, tmp_path
):
    trail = Trail(bare_pipeline, monkeypatch, caplog)
    policy.write_text(POLICY)
    relays = tmp_path / "relay-policy.toml"
    # The relay would let the host's column through, and covers one of its own.
    relays.write_text(POLICY.replace("count", "send") + POLICY.replace("email", "name"))
    trail.set_up_host(HOST_POLICY_FILE=policy)
    emit(document, gx_version="1.25.0")

    assert trail.follow(POLICY_FILE=relays) == {
        **{place: {CONTROL, "CANARYname"} for place in AT_REST},
        "receiver": {CONTROL},
        **CLEAN_LOGS,
    }


@pytest.mark.parametrize(
    "text", [POLICY, 'default = "count"\n[[rule]]\ncolumn = "state"\nvalues = "send"\n']
)
@pytest.mark.parametrize("key", [None, "a-fingerprint-key"])
def test_fingerprint_acts_as_count(lone_host, policy, text, key):
    lone_host.configure(HOST_POLICY_FILE=policy, FINGERPRINT_KEY=key)
    policy.write_text(text)
    assert "CANARYemail" not in spooled_markers(lone_host)
    counted = lone_host.spooled_text()
    policy.write_text(text.replace("count", "fingerprint"))
    assert CONTROL in spooled_markers(lone_host)
    assert lone_host.spooled_text() == counted


@pytest.mark.parametrize("matches", ['content = "email"', 'pattern = "ada@[a-z.]+"'])
def test_a_rule_for_matches_in_text_needs_no_key_either(lone_host, policy, matches):
    policy.write_text(f'[[rule]]\n{matches}\nvalues = "fingerprint"\n')
    lone_host.configure(HOST_POLICY_FILE=policy).emit(make_document(["ada@example.com", CONTROL]))
    assert "ada@" not in lone_host.spooled_text()
    assert CONTROL in lone_host.spooled_text()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "cannot read"),
        (b"", "the file is empty"),
        (POLICY.replace("column", "colum").encode(), "line 2: unknown key"),
        (POLICY.encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_broken_file_withholds_every_value_until_it_is_mended(
    lone_host, policy, caplog, content, cause
):
    if content is not None:
        policy.write_bytes(content)
    lone_host.configure(HOST_POLICY_FILE=policy)
    assert spooled_markers(lone_host) == spooled_markers(lone_host) == set()
    assert caplog.text.count(cause) == 1
    assert "CONVALESCE_HOST_POLICY_FILE" in caplog.text
    with pytest.raises(SettingsError, match=cause):
        BulkPublisher(os.environ, dry_run=True)

    policy.write_text("\ufeff" + POLICY.replace("\n", "\r\n"), encoding="utf-8")
    assert spooled_markers(lone_host) == {CONTROL, "CANARYname"}


def test_an_edit_counts_at_once_though_the_file_keeps_its_time(lone_host, policy):
    lone_host.configure(HOST_POLICY_FILE=policy)
    for column, crossing in (("email", {CONTROL}), ("state", {"CANARYemail"})):
        policy.write_text(POLICY.replace("email", column))
        os.utime(policy, (0, 0))
        assert spooled_markers(lone_host) == {"CANARYname", *crossing}


@pytest.mark.parametrize("name", ["HOST_POLICY", "HOST_POLICY_FLIE", "HOST_RULES", "POLICY_HOST"])
def test_a_misspelt_name_withholds_every_value(lone_host, policy, caplog, name):
    policy.write_text(POLICY)
    assert spooled_markers(lone_host.configure(**{name: policy})) == set()
    assert "did you mean CONVALESCE_HOST_POLICY_FILE?" in caplog.text
