import pytest

from convalesce_events.config.fields import load
from convalesce_events.config.settings import RelaySettings
from convalesce_events.errors import SettingsError


def test_a_value_that_equals_the_default_still_counts_as_set():
    settings = load(RelaySettings, {"send_source": "true"})
    assert (settings.send_source, settings.gx_send_samples) == (True, True)
    assert (settings.is_set("send_source"), settings.is_set("gx_send_samples")) == (True, False)


@pytest.mark.parametrize("text", ["0", "51", "2.5", "nan", "inf", "many"])
def test_a_number_must_be_whole_and_in_range(text):
    with pytest.raises(SettingsError, match="BATCH_SIZE is not valid: set it to a number of"):
        load(RelaySettings, {"batch_size": text})


def test_no_form_of_the_settings_shows_a_secret():
    settings = load(RelaySettings, {"ingest_key": "hunter2", "seal_private_keys": "a,\nhunter2"})
    assert "hunter2" not in f"{settings} {vars(settings)} {settings.ingest_key}"
    assert [key.get_secret_value() for key in settings.seal_private_keys] == ["a", "hunter2"]


def test_a_topic_name_must_leave_room_for_the_other_topics_endings():
    assert len(f"{load(RelaySettings, {'topic': 'a' * 240}).topic}.receipts") == 249
    with pytest.raises(SettingsError, match=r"TOPIC.*at most 240.*\.receipts"):
        load(RelaySettings, {"topic": "a" * 241})
