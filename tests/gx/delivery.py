"""Points this process's action at real Kafka, and reads what the relay delivered."""

from tests.support.events import ids_of, make_event
from tests.support.waiting import wait_for


class Delivery:
    def __init__(self, pipeline, monkeypatch):
        self.pipeline = pipeline
        self._monkeypatch = monkeypatch
        self.configure()
        self._seen = len(pipeline.receiver.observations)

    def configure(self, **settings):
        for name, value in self.pipeline.host_variables(**settings).items():
            self._monkeypatch.setenv(name, value)

    def observations(self):
        """All that was published since the last call. The topic has one partition, so whatever
        precedes a marker event has arrived once the marker has."""
        marker = make_event()
        self.pipeline.publish([marker])
        received = self.pipeline.receiver.observations
        wait_for(lambda: ids_of(received[-1:]) == ids_of([marker]), "the relay to catch up")
        fresh, self._seen = received[self._seen : -1], len(received)
        return fresh

    def observation(self):
        (only,) = self.observations()
        return only

    def payload(self):
        return self.observation()["payload"]

    def suites(self):
        return [suite for each in self.observations() for suite in suites_in(each["payload"])]

    def suite(self):
        (only,) = self.suites()
        return only


def suites_in(payload):
    arguments = payload["kwargs"]
    if "checkpoint_result" in arguments:
        return list(arguments["checkpoint_result"]["run_results"].values())
    return [arguments["validation_result_suite"]]


def type_of(result):
    config = result["expectation_config"]
    return config.get("type") or config["expectation_type"]


def result_for(suite, kind):
    """GX reorders a suite's results."""
    (only,) = [result for result in suite["results"] if type_of(result) == kind]
    return only


def merged(chunks):
    """Chunks' payloads joined as the receiver does: objects key by key, lists end to end."""

    def merge(whole, piece):
        if isinstance(whole, dict) and isinstance(piece, dict):
            return {**whole, **{k: merge(whole.get(k), v) for k, v in piece.items()}}
        return whole + piece if isinstance(whole, list) and isinstance(piece, list) else piece

    payload = {}
    for chunk in sorted(chunks, key=lambda chunk: chunk["chunk_index"] or 0):
        payload = merge(payload, chunk["payload"])
    return payload
