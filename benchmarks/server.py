"""A loopback server that costs the client as little as possible: System One, and just enough of AWS.

    python -m benchmarks.server DELAY_SECONDS [PEM]

It prints its port, and speaks TLS if given a certificate with its key.
Its answers are constant, and its table keeps nothing, so every request is a first one.
They approve, but the model `unsure` flags everything, which makes the most work.
"""

import asyncio
import json
import ssl
import sys
from functools import cache

from tests.support.stand_in import approving, doubting

DELAY = float(sys.argv[1]) if __name__ == "__main__" else 0
received = []  # the bodies of System One requests, once /keep has been called
keeping = False


@cache
def answers(questions: bytes, unsure: bool) -> bytes:
    asked = json.JSONDecoder().raw_decode(questions.decode().lstrip())[0]
    given = {key: (doubting if unsure else approving)(key, question, None) for key, question in asked.items()}
    for answer in given.values():
        if "probabilities" in answer:
            answer |= {"choice": max(answer["probabilities"], key=answer["probabilities"].get), "confidence": 0.9}
    return json.dumps(
        {"model": "jev-1.14.0", "answers": given, "usage": {"input_tokens": 100, "output_tokens": 1}}
    ).encode()


class Connection(asyncio.Protocol):
    def connection_made(self, transport):
        self.transport, self.data = transport, b""

    def data_received(self, data):
        global keeping
        self.data += data
        head, complete, body = self.data.partition(b"\r\n\r\n")
        length = head.lower().partition(b"content-length:")[2].partition(b"\r")[0]
        if not complete or len(body) < int(length or 0):
            return
        self.data = b""
        if b"/keep" in head:
            keeping = True
            self.reply(b"[%s]" % b",".join(received))
        elif b"GetSecretValue" in head:
            self.reply(b'{"SecretString": "testing"}')
        elif b"DynamoDB_" in head:
            self.reply(b'{"Attributes": {}}' if b"UpdateItem" in head else b"{}")
        else:
            if keeping:
                received.append(body)
            reply = answers(body.rpartition(b'"questions":')[2], body.startswith(b'{"model":"unsure"'))
            asyncio.get_running_loop().call_later(DELAY, self.reply, reply) if DELAY else self.reply(reply)

    def reply(self, body):
        self.transport.write(
            b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body)
        )


async def main():
    tls = None
    if len(sys.argv) > 2:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(sys.argv[2])
    server = await asyncio.get_running_loop().create_server(Connection, "127.0.0.1", 0, backlog=512, ssl=tls)
    print(server.sockets[0].getsockname()[1], flush=True)
    await asyncio.to_thread(sys.stdin.read)  # until whoever started it is gone


if __name__ == "__main__":
    asyncio.run(main())
