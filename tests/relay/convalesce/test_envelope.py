import json

import orjson
import pytest

from convalesce_events.document import compress, inflate
from convalesce_events.errors import Unreadable
from convalesce_events.sealing import Keyring
from convalesce_relay.convalesce.envelope import (
    ObservationBuilder,
    declared_reasons,
    request_body,
    room_for,
)
from convalesce_rules import Rules
from tests.support.events import make_document, make_event


def observations(event, limit=5_000_000, **rules):
    return ObservationBuilder(Rules(**rules), limit).observations(event, inflate(event, Keyring()))


def body_size(observations):
    return len(b"".join(request_body(observations)))


def long_document(expectations=30):
    document = make_document([f"value {number}" for number in range(200)])
    document["payload"]["kwargs"]["validation_result_suite"]["results"] *= expectations
    return document


def test_a_document_cannot_set_the_envelopes_fields_or_send_its_notes():
    event = make_event({**make_document(), "tool": "dbt", "context": {}})
    [text] = observations(event)
    keys = [key for key, _ in json.loads(text, object_pairs_hook=list)]
    assert (len(keys), len(set(keys)), "context" in keys) == (11, 11, False)
    assert json.loads(text)["tool"] == "great_expectations"


def test_versions_are_masked_like_any_other_text():
    [text] = observations(make_event(gx_version="postgresql://me:" + "hunter2@db/x"))
    assert b"hunter2" not in text


@pytest.mark.parametrize("limit", [10_000, 10_001, 33_333])
def test_every_piece_of_a_split_event_fits_a_request(limit):
    pieces = observations(make_event(long_document()), limit)
    assert len(pieces) > 1
    assert max(body_size([piece]) for piece in pieces) <= limit
    assert body_size([b"x" * room_for(50, limit), *[b""] * 49]) == limit


def test_a_chunk_over_the_limit_keeps_its_place_and_its_verdicts():
    [text] = observations(make_event(long_document(), chunk_index=1, chunk_count=3), 30_000)
    chunk = json.loads(text)
    assert (chunk["chunk_index"], chunk["chunk_count"], len(text) < 30_000) == (1, 3, True)
    assert len(chunk["payload"]["kwargs"]["validation_result_suite"]["results"]) == 30


@pytest.mark.parametrize("limit", [10_000, 25_000])
def test_a_chunk_whose_verdicts_do_not_fit_continues_in_an_observation_of_its_own(limit):
    event = make_event(long_document(200), chunk_index=1, chunk_count=3)
    texts = observations(event, limit)
    *apart, in_place = map(json.loads, texts)
    assert max(body_size([text]) for text in texts) <= limit
    assert in_place["observation_id"] == str(event["observation_id"])
    assert (in_place["chunk_index"], in_place["chunk_count"]) == (1, 3)
    [own_id] = {each["observation_id"] for each in apart} - {in_place["observation_id"]}
    assert own_id in in_place["excluded"][-1]["reason"]
    places = [(each["chunk_index"], each["chunk_count"]) for each in apart]
    assert places == [(index, len(apart)) for index in range(len(apart))]
    suites = [each["payload"]["kwargs"]["validation_result_suite"] for each in apart]
    assert sum(len(suite["results"]) for suite in suites) == 200
    assert observations(event, limit) == texts


@pytest.mark.parametrize("row", [{"a": 1}, [1, 2], {"a": 1, "b": 2}])
def test_a_result_of_small_rows_up_to_the_size_limit_arrives_whole(row):
    rows = [row] * (4_990_000 // (len(orjson.dumps(row)) + 1))
    [text] = observations(make_event(make_document(rows)))
    assert text.count(orjson.dumps(row)) == len(rows)


@pytest.mark.parametrize("value", [b"{}", b"[]", b"[[[]]]", b'{"":{}}', b"0", b'"ab"'])
def test_a_document_that_would_take_too_much_memory_is_refused_unparsed(value):
    values = b",".join([value] * (9_900_000 // (len(value) + 1)))
    with pytest.raises(Unreadable, match="too many values"):
        observations(make_event(compress(b'{"payload":{"x":[%s]},"excluded":[]}' % values)))


def test_reasons_are_read_from_the_declarations_alone():
    document = make_document([{"excluded": [{"reason": "a row's value"}]}])
    assert not declared_reasons(observations(make_event(document))[0])
    [text] = observations(make_event(document), send_samples=False)
    assert declared_reasons(text) == [b"column values redacted", b"sample redacted"]
