"""Defines an outbox entry: one record, with the cluster and topic that it was written for.

Every version of the file that was ever written must stay readable here.
"""

import os
import re
import struct
import zlib
from itertools import accumulate
from typing import NamedTuple

from convalesce_emit_gx.publisher import Record
from convalesce_events.config.environment import Variables, expand_home
from convalesce_events.config.fields import split_list
from convalesce_events.config.settings import uses_gateway
from convalesce_events.kafka.client_properties import readable_properties

ADOPT_ADVICE = (
    "Run `convalesce-relay flush` with the settings that they were written under, "
    "or `convalesce-relay flush --adopt` to publish them here"
)
_DEFAULT_PORT = "9092"
# There, many clusters stand behind one address, and only the API key tells them apart.
_SHARED_ADDRESSES = ".confluent.cloud:"

_MAGIC_V1 = b"CVOUTBX\x01"
_MAGIC_V2 = b"CVOUTBX\x02"
# The magic, then the lengths of topic, key, value and, from version 2, cluster. They follow, and
# then a CRC-32 of all before it.
_HEADS = {_MAGIC_V1: struct.Struct(">8sHII"), _MAGIC_V2: struct.Struct(">8sHIII")}
_CHECKSUM_BYTES = 4


class Target(NamedTuple):
    """Where an entry is meant to go, as far as settings can tell without asking Kafka."""

    # Empty for a gateway, or when CONVALESCE_TOPIC was not valid. The drainer's is then used.
    topic: str
    # The names that the cluster went by. With none, any cluster will do.
    cluster: tuple[str, ...] = ()

    def is_on(self, cluster: tuple[str, ...]) -> bool:
        """Tells whether any name is shared, so that a list of brokers may grow or be reordered."""
        return not self.cluster or not set(self.cluster).isdisjoint(cluster)

    def __str__(self) -> str:
        topic = f"topic {self.topic}" if self.topic else "the topic"
        return f"{topic} on {ascii(self.cluster[0])[1:-1]}" if self.cluster else topic


class CorruptEntry(Exception):
    """The file is cut, damaged, or from a later release."""


class OutboxEntry(NamedTuple):
    """The content of one outbox file."""

    target: Target
    key: bytes
    value: bytes

    @property
    def record(self) -> Record:
        return Record(self.key, self.value)


def write_entry(entry: OutboxEntry) -> bytes:
    """Gives the bytes of an entry's file, in the newest version."""
    target, key, value = entry
    cluster = "\n".join(target.cluster).encode(errors="replace")
    parts = (target.topic.encode(), key, value, cluster)
    body = b"".join((_HEADS[_MAGIC_V2].pack(_MAGIC_V2, *map(len, parts)), *parts))
    return body + _checksum(body)


def read_entry(content: bytes) -> OutboxEntry:
    """Reads the bytes of an entry's file, of any version, or raises `CorruptEntry`."""
    body, checksum = content[:-_CHECKSUM_BYTES], content[-_CHECKSUM_BYTES:]
    head = _HEADS.get(body[: len(_MAGIC_V1)])
    if head is None or len(body) < head.size or checksum != _checksum(body):
        raise CorruptEntry
    ends = list(accumulate(head.unpack_from(body)[1:], initial=head.size))
    if ends[-1] != len(body):
        raise CorruptEntry
    topic, key, value, *cluster = (body[start:end] for start, end in zip(ends, ends[1:]))
    names = b"".join(cluster).decode().splitlines()
    return OutboxEntry(Target(topic.decode(), tuple(names)), key, value)


def _checksum(body: bytes) -> bytes:
    return zlib.crc32(body).to_bytes(_CHECKSUM_BYTES, "big")


def target_for(topic: str, variables: Variables) -> Target:
    """Names the place to which a host with these settings publishes."""
    if uses_gateway(variables):
        return Target("", _gateway(variables))
    return Target(topic, _brokers(variables) or _file(variables))


def names_of_cluster(variables: Variables) -> tuple[str, ...]:
    """Lists every name under which an entry may have been written for these settings' cluster."""
    if uses_gateway(variables):
        return _gateway(variables)
    return _brokers(variables) + _file(variables)


def _gateway(variables: Variables) -> tuple[str, ...]:
    """Names a gateway by its address."""
    # A mistaken URL may contain a login or a query, which must not reach the disk or a log.
    address = re.sub(r"^.*(://|@)|[?#].*", "", variables.get("gateway_url", "")).rstrip("/")
    return (f"gateway {address.lower()}",) if address else ()


def _brokers(variables: Variables) -> tuple[str, ...]:
    """Names a cluster by each of its bootstrap servers."""
    given = {name: each.value for name, each in readable_properties(variables).kafka.items()}
    login = given.get("sasl.username", "")
    names = set()
    for server in split_list(given.get("bootstrap.servers", "").lower()):
        # A mistaken URL may contain a login, which must not reach the disk or a log.
        address = server.rpartition("://")[2].rpartition("@")[2]
        host, _, port = address.rpartition(":")
        name = address if host and port.isdigit() else f"{address}:{_DEFAULT_PORT}"
        if _SHARED_ADDRESSES in name:
            name += f" with login {zlib.crc32(ascii(login).encode()):08x}"
        names.add(name)
    return tuple(sorted(names))


def _file(variables: Variables) -> tuple[str, ...]:
    """Names a cluster by its properties file, for when that file cannot be read."""
    path = variables.get("kafka_config_file")
    return (os.fspath(expand_home(path)),) if path else ()
