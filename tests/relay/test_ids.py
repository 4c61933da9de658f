import tracemalloc
import uuid

from convalesce_events.codec import encode
from convalesce_relay import ids
from convalesce_relay.ids import COPY_LABEL, IdSet
from tests.support.events import encode_v1, make_event


def test_each_id_is_new_once_and_takes_little_room():
    names = [str(uuid.uuid4()) for _ in range(100_000)]
    tracemalloc.start()
    seen = IdSet()
    assert all(map(seen.add, names))
    size, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert not any(map(seen.add, names))
    assert len(seen) == len(names)
    assert size < 50 * len(names)


def test_the_halves_of_two_ids_are_not_taken_for_a_third(monkeypatch):
    monkeypatch.setattr(ids, "_BUCKETS", 1)
    known = IdSet(["aa" * 8 + "bb" * 8, "cc" * 8 + "dd" * 8])
    assert "bb" * 8 + "cc" * 8 not in known
    assert not any(name in known for name in (None, "", "aa", "no id"))


def test_a_set_covers_an_event_of_either_version_and_its_copies():
    event, other = make_event(), make_event()
    name = str(event["observation_id"])
    known = IdSet([name])
    assert known.covers(encode(event))
    assert known.covers(encode_v1(event))
    assert known.covers(encode(make_event(labels={"env": "prod", COPY_LABEL: name})))
    assert not any(map(known.covers, (encode(other), None, b"", name.encode())))
