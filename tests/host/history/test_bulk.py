import os

import pytest

from convalesce_emit_gx.events import Stamp
from convalesce_emit_gx.history.bulk import BulkPublisher
from convalesce_events.errors import SettingsError, SetupProblem
from tests.support.events import make_document

STAMP = Stamp("1.25.0")


def test_many_results_are_on_the_topic_when_publish_returns(host):
    with BulkPublisher(os.environ) as bulk:
        bulk.publish([each for _ in range(300) for each in bulk.prepare(make_document(), STAMP)])
    assert len(set(host.ids())) == 300


def test_a_missing_topic_is_named_and_nothing_is_spooled(bare_host):
    with BulkPublisher(os.environ) as bulk, pytest.raises(SetupProblem, match="does not exist"):
        bulk.publish(bulk.prepare(make_document(), STAMP))
    assert bare_host.waiting_files() == []


@pytest.mark.parametrize(
    "setting", [{"MASK": "emial"}, {"SEND_SORCE": "no"}, {"SEAL_PUBLIC_KEY": "x"}, {"LABELS": "x"}]
)
def test_any_bad_setting_is_refused(lone_host, setting):
    lone_host.configure(**setting)
    with pytest.raises(SettingsError, match=f"CONVALESCE_{next(iter(setting))}"):
        BulkPublisher(os.environ, dry_run=True)


def test_a_policy_file_is_said_not_to_apply(lone_host, caplog):
    lone_host.configure(POLICY_FILE="policy.toml")
    BulkPublisher(os.environ, dry_run=True)
    assert "CONVALESCE_POLICY_FILE is applied by relays" in caplog.text
