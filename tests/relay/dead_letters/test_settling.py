"""Settling and deleting dead letters, with other commands and failures in the way."""

import random
import threading

import confluent_kafka
import pytest
from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient

from convalesce_events.peek import peek_id
from convalesce_relay import wiring
from convalesce_relay.dead_letters import reader as reader_module
from convalesce_relay.dead_letters.format import MARK_HEADER
from convalesce_relay.dead_letters.reader import DeadLetterReader
from convalesce_relay.dead_letters.writer import DeadLetterWriter
from convalesce_relay.kafka.clients import Denied
from convalesce_relay.kafka.cluster import Cluster
from convalesce_relay.kafka.reader import show_nothing
from convalesce_relay.receipts.format import Command
from convalesce_relay.selection import Filters, Selection
from convalesce_relay.wiring import sending
from tests.support.events import as_value, ids_of, make_event
from tests.support.operating import produce, recreate
from tests.support.state import connect


@pytest.fixture
def reader(pipeline):
    return wiring.dead_letter_reader(*connect(pipeline))


def settler(pipeline):
    return wiring.settler(*connect(pipeline), show_nothing)


def write_letters(pipeline, events):
    produce(pipeline, pipeline.dead_letter_topic, [{"value": as_value(each)} for each in events])
    return ids_of(events)


def new_letters(pipeline, count):
    return write_letters(pipeline, [make_event() for _ in range(count)])


def listed(reader):
    return sorted(letter.name for letter in reader.waiting())


def stored(pipeline):
    return sorted(peek_id(each.value()) for each in pipeline.dead_letters() if each.value())


def interrupt_once(monkeypatch, owner, name, interruption):
    """Runs `interruption` just before the next call of a method."""
    method = getattr(owner, name)

    def interrupted(*arguments):
        monkeypatch.setattr(owner, name, method)
        return method(*interruption(*arguments))

    monkeypatch.setattr(owner, name, interrupted)


@pytest.mark.needs_client("2.15.1")
def test_the_list_agrees_with_a_plain_model_through_copies_marks_and_removals(pipeline, reader):
    chance, events, waiting = random.Random(7), [make_event() for _ in range(30)], set()
    command = settler(pipeline)
    for _ in range(8):
        waiting |= set(write_letters(pipeline, chance.choices(events, k=12)))
        settled = [name for name in listed(reader) if chance.random() < 0.6]
        command.discard(settled)
        waiting -= set(settled)
        assert stored(pipeline) == listed(reader) == sorted(waiting)
    command.discard(list(waiting))
    assert pipeline.dead_letters() == []


def test_without_the_state_topic_letters_are_still_found(pipeline, reader):
    names = new_letters(pipeline, 3)
    settler(pipeline).discard(names[1:2])
    pipeline.delete_topic(pipeline.state_topic)
    assert listed(reader) == sorted(names[::2])


@pytest.mark.parametrize("obstacle", ["no ACL", "an old client"])
def test_letters_that_cannot_be_deleted_are_settled_and_counted_all_the_same(
    pipeline, reader, monkeypatch, caplog, obstacle
):
    def deny(_, topic, offsets):
        raise Denied("Delete", "topic", topic)

    if obstacle == "no ACL":
        monkeypatch.setattr(Cluster, "delete_before", deny)
    else:
        monkeypatch.setattr(confluent_kafka, "__version__", "2.4.0")
    assert not settler(pipeline).discard(new_letters(pipeline, 2)[1:]).deleted
    assert ("Delete on topic" if obstacle == "no ACL" else "2.15.1") in caplog.text
    # Two letters and a mark, and no copy.
    assert (reader.count(), len(pipeline.dead_letters())) == (1, 3)
    monkeypatch.setattr(reader_module, "_MOST_TO_COUNT_BY_READING", 0)
    new_letters(pipeline, 1)
    assert reader.count() == 2


def test_nothing_is_deleted_while_the_copy_falls_short(pipeline, reader, monkeypatch):
    copy = DeadLetterWriter.copy
    monkeypatch.setattr(DeadLetterWriter, "copy", lambda self, all_: copy(self, [*all_][:0]))
    names = new_letters(pipeline, 3)
    assert not settler(pipeline).discard(names[1:2]).deleted
    assert listed(reader) == sorted(names[::2])


def test_nothing_is_deleted_by_offsets_that_now_mean_other_records(pipeline, reader, monkeypatch):
    names = new_letters(pipeline, 3)

    def lose_the_topic(writer, messages):
        read = list(messages)
        recreate(pipeline, pipeline.dead_letter_topic)
        names.extend(new_letters(pipeline, 3))
        return writer, read

    interrupt_once(monkeypatch, DeadLetterWriter, "copy", lose_the_topic)
    settler(pipeline).discard(names[1:2])
    assert listed(reader) == sorted([names[0], *names[2:]])


def test_a_discard_spares_a_letter_that_has_taken_the_named_ones_offset(
    pipeline, reader, monkeypatch
):
    names = new_letters(pipeline, 1)

    def lose_the_topic(*arguments):
        recreate(pipeline, pipeline.dead_letter_topic)
        names.extend(new_letters(pipeline, 1))
        return arguments

    interrupt_once(monkeypatch, DeadLetterReader, "messages_of", lose_the_topic)
    assert settler(pipeline).discard(names[:1]).discarded == 0
    assert listed(reader) == names[1:]


@pytest.mark.needs_client("2.15.1")
def test_a_deletion_that_is_tried_again_first_looks_at_the_new_leaders_records(
    pipeline, reader, monkeypatch
):
    names = new_letters(pipeline, 1)

    def elect_a_leader_with_other_records(*_, **__):
        monkeypatch.undo()
        recreate(pipeline, pipeline.dead_letter_topic)
        names.extend(new_letters(pipeline, 1))
        # Its last record is a mark too, at the same offset.
        produce(pipeline, pipeline.dead_letter_topic, [{"headers": {MARK_HEADER: "another"}}])
        raise KafkaException(KafkaError(KafkaError.NOT_LEADER_FOR_PARTITION))

    monkeypatch.setattr(AdminClient, "delete_records", elect_a_leader_with_other_records)
    settler(pipeline).discard(names[:1])
    assert listed(reader) == names[1:]


@pytest.mark.needs_client("2.15.1")
def test_a_copy_made_during_another_discard_brings_no_letter_back(pipeline, reader, monkeypatch):
    names = new_letters(pipeline, 4)

    def discard_another(writer, messages):
        read = list(messages)
        settler(pipeline).discard(names[2:3])
        return writer, read

    interrupt_once(monkeypatch, DeadLetterWriter, "copy", discard_another)
    assert settler(pipeline).discard(names[1:2]).deleted
    assert listed(reader) == stored(pipeline) == sorted(names[::3])


@pytest.mark.needs_client("2.15.1")
def test_a_redrive_follows_letters_that_another_command_moves(pipeline, reader, monkeypatch):
    names = new_letters(pipeline, 3)

    def discard_another(*arguments):
        settler(pipeline).discard(names[1:2])
        return arguments

    interrupt_once(monkeypatch, DeadLetterReader, "messages_in_place", discard_another)
    config, cluster = connect(pipeline)
    receipts = sending.receipt_writer(config, cluster, Command.REDRIVE)
    everything, sender = Selection.parse(None, None, Filters()), sending.sender(config, cluster)
    settler(pipeline).redrive(everything, sender, receipts, threading.Event())
    assert (ids_of(pipeline.receiver.observations), listed(reader)) == (names[::2], [])
