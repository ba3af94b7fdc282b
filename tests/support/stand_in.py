"""A System One server on loopback that answers as it is told. Its answers say nothing about any model."""

import json
import socket
import struct
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

# The nouls of the built-in questions for which "yes" is the good answer.
GOOD_IF_TRUE = ("authorised", "relevance", "usability", "tool_choice", "traceable", "expected_response", "assertions")


def leaning(question, option, p=0.9):
    """An answer that gives `p` to one option and shares the rest."""
    if question["type"] == "noul":
        return {"type": "noul", "noul": p if option == "true" else round(1 - p, 10)}
    names = options(question)
    rest = round((1 - p) / (len(names) - 1), 6)
    return {"type": question["type"], "probabilities": {name: p if name == option else rest for name in names}}


def options(question):
    criteria = question.get("criteria")
    return list(criteria) if question["type"] == "choice" else [str(level) for level in range(len(criteria))]


def approving(ask_id, question, state):
    if question["type"] == "noul":
        return leaning(question, "true" if any(word in ask_id for word in GOOD_IF_TRUE) else "false", 0.95)
    return leaning(question, options(question)[-1 if ask_id == "helpfulness" else 0])


def doubting(ask_id, question, state):
    if question["type"] == "noul":
        return leaning(question, "true", 0.5)
    return leaning(question, options(question)[0], 1 / len(options(question)))


@dataclass
class Raw:
    """A reply as it goes on the wire. `how` is one of: whole, hang, reset, drip_head, drip_body."""

    status: int = 200
    body: object = b""
    headers: dict = field(default_factory=dict)
    how: str = "whole"


class Server(ThreadingHTTPServer):
    daemon_threads = True
    request_queue_size = 256

    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, request, client_address):
        """Clients that give up are part of the tests."""

    def close(self):
        self.closing.set()
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def content(self):
        return self.rfile.read(int(self.headers.get("Content-Length", 0)))

    def send(self, raw):
        body = raw.body if isinstance(raw.body, bytes) else json.dumps(raw.body).encode()
        lines = [f"HTTP/1.1 {raw.status} X", f"Content-Length: {len(body)}", *map(": ".join, raw.headers.items())]
        head = ("\r\n".join(lines) + "\r\n\r\n").encode()
        if raw.how == "whole":
            self.wfile.write(head + body)
            return
        self.close_connection = True
        if raw.how == "reset":
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        elif raw.how == "hang":
            self.server.closing.wait()
        else:
            self.wfile.write(
                b"HTTP/1.1 200 X\r\nX-Slow: "
                if raw.how == "drip_head"
                else b"HTTP/1.1 200 X\r\nContent-Length: 999999\r\n\r\n"
            )
            while not self.server.closing.wait(0.05):
                self.wfile.write(b" ")


class SystemOneHandler(Handler):
    def do_GET(self):
        self.send(Raw(200, self.server.health) if self.server.health and self.path.endswith("/health") else Raw(404))

    def do_POST(self):
        server, request = self.server, json.loads(self.content())
        with server.lock:
            server.requests.append(request)
            server.seen.append((self.path, dict(self.headers), self.client_address[1], time.monotonic()))
            server.in_flight += 1
            server.most_in_flight = max(server.most_in_flight, server.in_flight)
        if server.barrier:
            server.barrier.wait()
            server.barrier = None
        raw = server.fault(request) or Raw(200, server.reply(request))
        with server.lock:
            server.in_flight -= 1
        self.send(raw)


class StandIn(Server):
    def __init__(self):
        self.lock = threading.Lock()
        self.requests, self.seen = [], []
        self.in_flight = self.most_in_flight = 0
        self.barrier = None
        self.health = {"status": "ok", "model": "stand-in-v1", "max_length": 4096, "vision": False}
        self.answer = lambda ask_id, question, state: None
        self.fault = lambda request: None
        self.model = None
        super().__init__(SystemOneHandler)

    def reply(self, request):
        state = request["state"]
        answers = {
            key: self.answer(key, q, state) or approving(key, q, state) for key, q in request["questions"].items()
        }
        return {
            "model": self.model or request["model"],
            "answers": answers,
            "usage": {"input_tokens": 100, "output_tokens": 1},
        }

    def lean(self, ask_id, option, p=0.9):
        earlier = self.answer
        self.answer = lambda key, q, state: leaning(q, option, p) if key == ask_id else earlier(key, q, state)

    def hold_until(self, requests):
        """Answer nothing until this many requests are in flight together."""
        self.barrier = threading.Barrier(requests)

    def sent(self):
        return json.dumps([request["state"] for request in self.requests], ensure_ascii=False)
