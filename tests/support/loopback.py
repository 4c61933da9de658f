"""Small servers on loopback that stand for what lies around a Kafka cluster."""

import base64
import contextlib
import json
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit


class JsonServer:
    """Subclasses give `answer(method, path, body)`, as a status and JSON data or bytes."""

    def __init__(self, login=None, tls=None):
        self.login = login
        self.requests = []
        self.forced = None
        self.running = threading.Event()
        self.running.set()
        server = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                server._serve(self)

            def do_POST(self):
                server._serve(self)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.running.set()
        self._server.shutdown()
        self._server.server_close()

    def _serve(self, request):
        body = request.rfile.read(int(request.headers.get("Content-Length", 0)))
        path = urlsplit(request.path).path
        self.requests.append((request.command, path))
        self.running.wait()
        offered = request.headers.get("Authorization", "").removeprefix("Basic ")
        if self.login and base64.b64decode(offered).decode() != self.login:
            status, answer = 401, {"error_code": 401, "message": "Unauthorized"}
        else:
            status, answer = self.forced or self.answer(request.command, path, body)
        content = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
        with contextlib.suppress(OSError):
            request.send_response(status)
            request.send_header("Content-Type", "application/json")
            request.send_header("Content-Length", str(len(content)))
            request.end_headers()
            request.wfile.write(content)


class StandInRegistry(JsonServer):
    """The four calls of Confluent's Schema Registry API that we make."""

    FIRST_ID = 41

    def __init__(self, **options):
        super().__init__(**options)
        self.schemas = {}
        self.subjects = {}

    def add(self, schema, schema_type="AVRO"):
        item = {"schema": schema, **({} if schema_type == "AVRO" else {"schemaType": schema_type})}
        known = [number for number, each in self.schemas.items() if each == item]
        number = known[0] if known else self.FIRST_ID + len(self.schemas)
        self.schemas[number] = item
        return number

    def answer(self, method, path, body):
        first, *rest = path.strip("/").split("/")
        if (method, first, rest) == ("GET", "subjects", []):
            return 200, list(self.subjects)
        if (method, first, rest[:1]) == ("GET", "schemas", ["ids"]):
            schema = self.schemas.get(int(rest[1]))
            return (200, schema) if schema else (404, {"error_code": 40403, "message": "Not found"})
        if (method, first, rest[1:]) == ("POST", "subjects", ["versions"]):
            self.subjects[rest[0]] = self.add(json.loads(body)["schema"])
            return 200, {"id": self.subjects[rest[0]]}
        if (method, first, len(rest)) == ("POST", "subjects", 1):
            if rest[0] not in self.subjects:
                return 404, {"error_code": 40401, "message": "Subject not found"}
            number = self.subjects[rest[0]]
            return 200, {"subject": rest[0], "version": 1, "id": number, **self.schemas[number]}
        return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}


class TokenEndpoint(JsonServer):
    """Hands out unsigned JWTs, which a broker takes unless it is given a validator."""

    def answer(self, method, path, body):
        now = int(time.time())
        parts = [{"alg": "none"}, {"sub": "oauth-host", "iat": now, "exp": now + 3600}]
        encoded = [base64.urlsafe_b64encode(json.dumps(part).encode()) for part in parts]
        token = b".".join(part.rstrip(b"=") for part in encoded).decode() + "."
        return 200, {"access_token": token, "token_type": "bearer", "expires_in": 3600}


class LoadBalancer:
    """Forwards a port, and can drop its connections in either way that a cloud's does."""

    def __init__(self, target_port):
        self._target = ("127.0.0.1", target_port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._forwarded = set()
        self._sockets = []
        self._allowance = float("inf")

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.close_connections()
        for each in (self._listener, *self._sockets):
            each.close()

    def close_connections(self):
        for each in list(self._sockets):
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def forget_connections(self):
        """They stay open at both ends, and nothing passes."""
        self._forwarded.clear()

    def forget_connections_after(self, size):
        self._allowance = size

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                try:
                    broker = socket.create_connection(self._target)
                except OSError:
                    client.close()
                    continue
                self._sockets += [client, broker]
                self._forwarded.update([client, broker])
                for ends in ((client, broker), (broker, client)):
                    threading.Thread(target=self._forward, args=ends, daemon=True).start()

    def _forward(self, source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                self._allowance -= len(data)
                if self._allowance < 0:
                    self._allowance = float("inf")
                    # Answers to what has passed are still on their way.
                    self._forwarded.discard(source)
                if source in self._forwarded:
                    sink.sendall(data)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)
