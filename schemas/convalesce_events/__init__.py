"""Defines what hosts and relays agree on: the event, its bytes, and how to reach Kafka.

`event` is the event as Python data, and `codec` its Avro form, of which `peek` reads only the
start. `document` compresses the result inside it, and `sealing` encrypts that. `config/` reads the
settings, `kafka/` turns them into clients, and `http` and `gateway_protocol` carry events over
HTTP.

Some modules are imported inside a function, so that a host's start pays only for what it uses.
"""

__version__ = "0.3.0"
