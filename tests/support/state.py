"""Policies in few words, and a topic's state as a sender in this process sees it."""

import orjson
from confluent_kafka import Producer

from convalesce_events.errors import SetupProblem
from convalesce_relay import wiring
from convalesce_relay.operations.policy_changes import PolicyChanges
from convalesce_relay.settings import read_config
from convalesce_relay.state.stored import StoredState
from tests.support.events import make_document
from tests.support.waiting import wait_for

VALUE = "marker-7Q"
WITHHELD = {"redacted": True, "count": 1}


def rule(values="count", **selectors):
    lines = [f'{key} = "{text}"\n' for key, text in {**selectors, "values": values}.items()]
    return "".join(["[[rule]]\n", *lines])


HIDE_STATE = rule(column="state")
HIDE_OTHER = rule(column="other")
FINGERPRINT_STATE = rule("fingerprint", column="state")


def policy_file(pipeline, text, name="policy.toml"):
    path = pipeline.folder / name
    path.write_text(text)
    return path


def connect(pipeline, **settings):
    config = read_config(pipeline.relay_variables(**settings))
    return config, wiring.cluster(config)


def stored(pipeline, **settings):
    config, cluster = connect(pipeline, **settings)
    state = StoredState(config.settings, cluster)
    state.read()
    return state


def change(pipeline, command, *arguments, **settings):
    """Does what a `policy` command does with `--yes`, but waits for no relay."""
    config, cluster = connect(pipeline, **settings)
    changes = PolicyChanges(StoredState(config.settings, cluster))
    return changes.store(getattr(changes, command)(*arguments))


def apply(pipeline, text, **settings):
    return change(pipeline, "apply", text, **settings)


def accept_keys(pipeline, *keys):
    """Has the receiver accept these keys, and gives the list of those that requests carried."""
    receiver, answer, seen = pipeline.receiver, pipeline.receiver.answer, []

    def answer_any(path, header, body):
        seen.append(key := header("Authorization").removeprefix("Bearer "))
        right = {"Authorization": f"Bearer {receiver.ingest_key}"} if key in keys else {}
        return answer(path, lambda name: right.get(name) or header(name), body)

    receiver.answer = answer_any
    return seen


def restore_from(pipeline, backup, keep_times=False):
    """Replaces the state topic with a copy of these records."""
    pipeline.delete_topic(pipeline.state_topic)
    kind = "CreateTime" if keep_times else "LogAppendTime"
    pipeline.create_topic(
        pipeline.state_topic, cleanup_policy="compact", message_timestamp_type=kind
    )
    producer = Producer({"bootstrap.servers": pipeline.bootstrap})
    for each in backup:
        producer.produce(
            pipeline.state_topic, each.value(), each.key(), timestamp=each.timestamp()[1]
        )
    assert producer.flush(30) == 0


def bind(pipeline):
    """Binds the topic now, for a test whose receiver would fail a relay's first, empty request."""
    stored(pipeline).bind("first", pipeline.receiver.ingest_key)


def failing_values(observation):
    suite = observation["payload"]["kwargs"]["validation_result_suite"]
    return suite["results"][0]["result"]["partial_unexpected_list"]


def sent(state, value=VALUE):
    """What a sender would make of a failing value now, or else why it holds."""
    try:
        rules = state.wait_for_rules().rules
    except SetupProblem as problem:
        return str(problem)
    return failing_values(orjson.loads(rules.apply_json(orjson.dumps(make_document([value])))))


def comes_to_send(state, expected):
    wait_for(lambda: sent(state) == expected, f"{expected} to be sent", 20)


def comes_to_hold(state, words):
    wait_for(lambda: words in sent(state), f"a hold that says {words!r}", 20)
