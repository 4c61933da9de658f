import pytest

from convalesce_events.codec import encode
from convalesce_events.document import compress
from convalesce_events.errors import SetupProblem, Unreadable
from convalesce_events.sealing import Keyring
from convalesce_relay.convalesce.envelope import RulesInForce
from convalesce_relay.convalesce.preparing import PreparerFactory
from convalesce_relay.ids import IdSet
from convalesce_relay.kafka.record import Record
from convalesce_rules import Rules
from tests.support.events import make_document, make_event


def prepare(values):
    preparer = PreparerFactory(None, Keyring(), 5_000_000).under(RulesInForce(1, Rules(), IdSet()))
    return preparer.prepare([Record(0, place, 0, None, each) for place, each in enumerate(values)])


@pytest.mark.parametrize(
    ("bad", "failure"),
    [
        (b"not Avro", Unreadable),
        (encode(make_event(compress(b"not JSON"))), Unreadable),
        (encode(make_event(seal_key_id="0" * 16)), SetupProblem),
    ],
    ids=["undecodable", "malformed", "sealed"],
)
def test_a_failure_comes_in_the_turn_of_its_own_record(bad, failure):
    good = encode(make_event())
    prepared = prepare([good, good, bad, good, b""])
    assert [next(prepared)[0].record.offset for _ in range(2)] == [0, 1]
    with pytest.raises(failure):
        next(prepared)


def test_large_documents_are_opened_one_at_a_time():
    large = encode(make_event(make_document(["a value"] * 100_000)))
    assert len([*prepare([large] * 5)]) == 1
