"""A real gateway process on loopback, and the requests that its two kinds of sender make."""

import gzip
import http.client
import json
import re
import socket
import uuid
from datetime import datetime, timezone
from typing import NamedTuple

from convalesce_events.gateway_protocol import CONTENT_TYPE, EVENTS_PATH, join_records
from tests.support.events import as_value, make_document
from tests.support.waiting import wait_for

OBSERVATIONS_PATH = "/v1/observations"
TOKEN, NAMED_TOKEN = (uuid.uuid5(uuid.NAMESPACE_OID, name).hex for name in ("plain", "named"))
SENDER = "team-risk"


class Answer(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    text: str


def make_observation(payload=None, **fields):
    """What the published plugin posts for one result."""
    return {
        "tool": "great_expectations",
        "event": "validation_result",
        "payload": make_document()["payload"] if payload is None else payload,
        "tool_version": "1.25.0",
        "envelope_version": 2,
        "client_version": "1.0.0",
        "observation_id": str(uuid.uuid4()),
        "emitted_at": datetime.now(timezone.utc).isoformat(),
        "excluded": [],
        "chunk_index": None,
        "chunk_count": None,
        **fields,
    }


def make_chunks(*payloads):
    shared = {"observation_id": str(uuid.uuid4()), "chunk_count": len(payloads)}
    return [make_observation(each, chunk_index=n, **shared) for n, each in enumerate(payloads)]


def observations_body(*observations):
    return gzip.compress(json.dumps({"observations": observations}).encode(), 1)


def events_body(*events):
    return join_records((b"key", as_value(event)) for event in events)


def merged(chunks):
    """The payload that Convalesce makes of one result's chunks."""

    def merge(first, second):
        if isinstance(first, dict) and isinstance(second, dict):
            return {**first, **{key: merge(first.get(key), each) for key, each in second.items()}}
        return first + second if isinstance(first, list) else second

    payload = {}
    for chunk in sorted(chunks, key=lambda each: each["chunk_index"] or 0):
        payload = merge(payload, chunk["payload"])
    return payload


class GatewayClient:
    """Talks to the gateway on a loopback port, over a new connection each time."""

    def __init__(self, port):
        self.port = port
        self.url = f"http://127.0.0.1:{port}"

    def request(self, method, path, body=None, headers=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        try:
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            return Answer(response.status, response.headers, response.read().decode())
        finally:
            connection.close()

    def get(self, path):
        return self.request("GET", path)

    def post(self, path, body, token=TOKEN):
        headers = {"Authorization": f"Bearer {token}", "Content-Type": CONTENT_TYPE}
        if path == OBSERVATIONS_PATH:
            headers |= {"Content-Type": "application/json", "Content-Encoding": "gzip"}
        return self.request("POST", path, body, headers)

    def post_observations(self, *observations, token=TOKEN):
        return self.post(OBSERVATIONS_PATH, observations_body(*observations), token)

    def post_events(self, *events, token=TOKEN):
        return self.post(EVENTS_PATH, events_body(*events), token)

    def connect(self, sent=b""):
        """A bare connection, for a request that a well-behaved client would not make."""
        connection = socket.create_connection(("127.0.0.1", self.port), 60)
        connection.sendall(sent)
        return connection


class Gateway(GatewayClient):
    """Starts `convalesce-relay gateway` with `TOKEN`, and `NAMED_TOKEN` under the name `SENDER`."""

    def __init__(self, pipeline, *options, port=0, **settings):
        settings = {
            "GATEWAY_TOKENS": f"{TOKEN},{SENDER}:{NAMED_TOKEN}",
            "INGEST_KEY": None,
            "GROUP": None,
            **settings,
        }
        self.process = pipeline.start("gateway", f"--port={port}", *options, **settings)
        self.process.wait_for_output("listening on")
        super().__init__(int(re.search(r"listening on \S+:(\d+)", self.process.output)[1]))

    def wait_until_ready(self):
        wait_for(lambda: self.get("/readyz").status == 200, "the gateway to be ready")
        return self

    def plugin_variables(self, token=TOKEN):
        """The two variables that move the published plugin to this gateway."""
        return {"CONVALESCE_ENDPOINT": self.url, "CONVALESCE_INGEST_KEY": token}
