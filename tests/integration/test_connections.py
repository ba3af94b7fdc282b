"""How a request reaches the backend: over TLS, through a proxy, and when it is refused half way."""

import base64
import os
import selectors
import socket
import ssl

import pytest

from tests.conftest import KEY
from tests.support.command import cli
from tests.support.spans import turn, write
from tests.support.stand_in import Handler, Raw, Server

GATEWAY = "gateway.invalid"  # a name that only the proxy can reach


def judged(*flags, answer="a"):
    return cli("run", write("a.json", turn(1, "q", answer)), "-q", "groundedness", "--json", *flags)


@pytest.fixture(autouse=True)
def no_proxy_of_the_machine(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)


@pytest.fixture
def tls_server(server, tmp_path, monkeypatch):
    authority = pytest.importorskip("trustme").CA()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1", GATEWAY).configure_cert(context)
    accept = server.get_request

    def accept_with_tls():
        connection, address = accept()
        return context.wrap_socket(connection, server_side=True), address

    server.get_request = accept_with_tls
    authority.cert_pem.write_to_path(tmp_path / "roots.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "roots.pem"))
    monkeypatch.setenv("DECISION_EVAL_BASE_URL", server.url.replace("http", "https"))
    return server


class Tunnel(Handler):
    """Joins every CONNECT to the stand-in, whatever host it names."""

    def do_CONNECT(self):
        self.server.asked.append((self.path, dict(self.headers)))
        self.close_connection = True
        with socket.create_connection(self.server.upstream) as upstream, selectors.DefaultSelector() as ends:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            ends.register(self.connection, selectors.EVENT_READ, data=upstream)
            ends.register(upstream, selectors.EVENT_READ, data=self.connection)
            while not self.server.closing.is_set():
                for end, _ in ends.select(0.05):
                    if not (received := end.fileobj.recv(65536)):
                        return
                    end.data.sendall(received)


@pytest.fixture
def proxy(tls_server):
    tunnel = Server(Tunnel)
    tunnel.asked, tunnel.upstream = [], tls_server.server_address
    yield tunnel
    tunnel.close()


def test_a_server_is_reached_over_tls(tls_server):
    assert judged().json["outcome"] == "PASS"
    headers = tls_server.seen[0][1]
    assert (headers["Host"], headers["Authorization"]) == (f"127.0.0.1:{tls_server.server_port}", f"Bearer {KEY}")


def test_a_server_with_an_unknown_certificate_is_sent_nothing(tls_server, monkeypatch):
    monkeypatch.delenv("SSL_CERT_FILE")
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    record = judged().json
    assert (record["error_code"], tls_server.requests) == ("BACKEND_UNAVAILABLE", [])
    assert "SSL_CERT_FILE" in record["reason"]


@pytest.mark.parametrize(("variable", "scheme"), [("HTTPS_PROXY", "http://"), ("https_proxy", ""), ("ALL_PROXY", "")])
def test_a_proxy_gets_its_own_password_and_never_the_key(tls_server, proxy, monkeypatch, variable, scheme):
    monkeypatch.setenv(variable, f"{scheme}ann:p%40ss@127.0.0.1:{proxy.server_port}")
    record = judged("--base-url", f"https://{GATEWAY}/jev").json
    assert (record["outcome"], record["reason"]) == ("PASS", None)

    [(target, to_proxy)] = proxy.asked
    assert (target, "Authorization" in to_proxy) == (f"{GATEWAY}:443", False)
    assert to_proxy["Proxy-Authorization"] == f"Basic {base64.b64encode(b'ann:p@ss').decode()}"
    path, to_server = tls_server.seen[0][:2]
    assert (path, to_server["Host"], "Proxy-Authorization" in to_server) == ("/jev/v1/systemone", GATEWAY, False)


def test_loopback_goes_round_the_proxy(tls_server, proxy, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", proxy.url)
    assert (judged().json["outcome"], proxy.asked) == ("PASS", [])


@pytest.mark.parametrize(
    ("address", "cure"), [("ftp://ann:secret@127.0.0.1:9", "write http://"), ("socks5://127.0.0.1:9", "httpx[socks]")]
)
def test_a_proxy_that_cannot_be_used_is_named(server, monkeypatch, address, cure):
    monkeypatch.setattr("decision_eval.backends.pool.find_spec", lambda name: None)
    monkeypatch.setenv("HTTPS_PROXY", address)
    status, _, said = judged("--base-url", f"https://{GATEWAY}")
    assert (status, "HTTPS_PROXY" in said, cure in said, "secret" in said) == (2, True, True, False)


def test_a_refusal_that_comes_before_the_request_is_read_is_still_heard(server):
    class Impatient(Handler):
        def do_POST(self):
            self.send(Raw(402, {"detail": {"error_type": "billing_error"}}))
            self.close_connection = True

    gateway = Server(Impatient)
    record = judged("--base-url", gateway.url, answer="A long answer. " * 5000).json
    gateway.close()
    assert record["error_code"] == "BACKEND_BILLING"
