"""Puts a broker at a distance: a proxy that delays its answers, and counts the requests."""

import contextlib
import queue
import socket
import struct
import threading
import time


class DistantBroker:
    """`bootstrap` leads to the one broker behind it, and `requests` lists each one's API key."""

    def __init__(self, broker, round_trip):
        host, port = broker.split(":")
        self.round_trip = round_trip
        self.requests = []
        self._broker = host, int(port)
        self._listener = socket.create_server((host, 0))
        own_port = self._listener.getsockname()[1]
        self.bootstrap = f"{host}:{own_port}"
        # Kafka's answers name the broker as its host followed by its port.
        self._addresses = [
            host.encode() + struct.pack(">i", each) for each in (int(port), own_port)
        ]

    def __enter__(self):
        _in_background(self._accept)
        return self

    def __exit__(self, *_):
        self._listener.close()

    def _accept(self):
        while True:
            client, _ = self._listener.accept()
            broker, answers = socket.create_connection(self._broker), queue.Queue()
            _in_background(self._pass_requests, client, broker)
            _in_background(self._hold_answers, broker, answers)
            _in_background(self._pass_answers, answers, client)

    def _pass_requests(self, client, broker):
        try:
            for frame in _frames(client):
                self.requests.append(int.from_bytes(frame[4:6], "big"))
                broker.sendall(frame)
        finally:
            broker.shutdown(socket.SHUT_RDWR)

    def _hold_answers(self, broker, answers):
        with broker:
            try:
                for frame in _frames(broker):
                    answers.put((time.monotonic() + self.round_trip, frame))
            finally:
                answers.put(None)

    def _pass_answers(self, answers, client):
        with client:
            for due, frame in iter(answers.get, None):
                time.sleep(max(0, due - time.monotonic()))
                client.sendall(frame.replace(*self._addresses))


def _frames(connection):
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with connection.makefile("rb") as stream:
        while size := stream.read(4):
            yield size + stream.read(int.from_bytes(size, "big"))


def _in_background(work, *arguments):
    def until_disconnected():
        with contextlib.suppress(OSError):
            work(*arguments)

    threading.Thread(target=until_disconnected, daemon=True).start()
