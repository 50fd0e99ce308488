"""Where the token goes, and whether it is encrypted. Every connection is led to a server of the test's, on loopback."""

import contextlib
import http.server
import socket
import ssl
import threading

import pytest
import trustme

from rayjt.cli import main
from rayjt.model.errors import Error
from rayjt.runtime.submission.server import JobServer, with_scheme

TOKEN = "0123456789abcdef"
HOST = "jobs.example"


class Recorder(http.server.BaseHTTPRequestHandler):
    def handle(self):
        if not isinstance(self.connection, ssl.SSLSocket):
            self.server.in_the_clear += self.connection.recv(2**16, socket.MSG_PEEK)
            if not self.server.in_the_clear.startswith(b"GET"):
                self.connection.recv(2**16)
                return self.wfile.write(b"HTTP/1.0 400 Bad Request\r\n\r\n")
        super().handle()

    def do_GET(self):
        self.server.tokens.append(self.headers["Authorization"])
        self.server.headers = self.headers
        status, body = self.server.answers.get(self.path, (200, b'{"ray_version": "2.49.0"}'))
        self.send_response(307 if self.server.redirect else status)
        if self.server.redirect:
            self.send_header("Location", self.server.redirect)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def serve(monkeypatch, tmp_path):
    """Starts a server, with a trusted certificate if a name is given. `asked` has the addresses that were meant."""
    authority, connect = trustme.CA(), socket.create_connection
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
    monkeypatch.setenv("RAY_AUTH_TOKEN", TOKEN)
    monkeypatch.delenv("RAY_AUTH_MODE", raising=False)

    def start(certified=None, redirect=None, signer=authority):
        server = servers.enter_context(http.server.HTTPServer(("127.0.0.1", 0), Recorder))
        server.asked, server.tokens, server.in_the_clear, server.redirect = [], [], b"", redirect
        server.answers = {}
        if certified:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            signer.issue_cert(certified).configure_cert(context)
            server.socket = context.wrap_socket(server.socket, server_side=True)

        def connect_to_server(address, *_):
            server.asked.append(address)
            return connect(server.server_address, 30)

        monkeypatch.setattr(socket, "create_connection", connect_to_server)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        servers.callback(server.shutdown)
        return server

    with contextlib.ExitStack() as servers:
        yield start


@pytest.mark.parametrize("address", ["localhost:8265", "LOCALHOST", "127.0.0.1:8265", "127.8.9.1:1/ray", "[::1]:8265"])
def test_loopback_is_plain(address):
    assert with_scheme(address) == f"http://{address}"


@pytest.mark.parametrize(
    "address",
    [
        "head:8265",
        "192.0.2.1:8265",
        "[2001:db8::1]:8265",
        "localhost.example",
        "127.0.0.1.example:80",
        "127.0.0.1@head",
    ],
)
def test_any_other_address_is_encrypted(address):
    assert with_scheme(address) == f"https://{address}"


@pytest.mark.parametrize("from_environment", [False, True])
def test_a_server_without_https_never_sees_the_token(serve, from_environment, monkeypatch, capsys):
    server, option = serve(), ["--address", f"{HOST}:8265"]
    if from_environment:
        monkeypatch.setenv("RAY_API_SERVER_ADDRESS", option.pop())
        option.clear()
    assert main(["submit", *option, "--", "plan", "example:asia"]) == 1
    assert f"give http://{HOST}:8265 to send" in capsys.readouterr().err
    assert len(server.asked) == 1 and server.in_the_clear and TOKEN.encode() not in server.in_the_clear


@pytest.mark.parametrize(("address", "certified"), [(f"{HOST}:8265", HOST), (f"http://{HOST}:8265", None)])
def test_the_token_goes_straight_to_the_server_past_any_proxy(serve, address, certified, monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy"):
        monkeypatch.setenv(name, "http://proxy.example:3128")
    server = serve(certified)
    JobServer(address).check()
    assert (server.asked, server.tokens) == ([(HOST, 8265)], [f"Bearer {TOKEN}"])


@pytest.mark.parametrize("fault", [{"certified": "other.example"}, {"certified": HOST, "signer": trustme.CA()}])
def test_a_wrong_certificate_gets_no_token(serve, fault):
    server = serve(**fault)
    with pytest.raises(Error, match="not trusted"):
        JobServer(f"{HOST}:8265").check()
    assert not server.tokens


def test_a_redirect_is_named_and_not_followed(serve):
    server = serve(HOST, redirect="http://other.example/")
    with pytest.raises(Error, match=r"redirects to http://other\.example/"):
        JobServer(HOST).check()
    assert server.asked == [(HOST, 443)]


def test_the_users_headers_are_sent_and_replace_the_token(serve, monkeypatch):
    server = serve(HOST)
    monkeypatch.setenv("RAY_JOB_HEADERS", '{"X-Team": "genetics", "authorization": "Basic abc"}')
    JobServer(HOST).check()
    assert server.headers["User-Agent"]
    assert (server.headers["X-Team"], server.headers.get_all("Authorization")) == ("genetics", ["Basic abc"])


@pytest.mark.parametrize("text", ["secret", '["secret"]', '{"a": "secret\\r\\nb: c"}', '{"secret": 1}'])
def test_bad_headers_are_refused_without_being_shown(text, monkeypatch):
    monkeypatch.setenv("RAY_JOB_HEADERS", text)
    with pytest.raises(Error, match="must be a JSON object") as refusal:
        JobServer(HOST)
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize(
    ("version", "mode", "advice"),
    [
        ((200, b'{"ray_version": "2.9.3"}'), (404, b""), "runs Ray 2.9, and rayjt needs 2.49"),
        ((401, b""), (200, b'{"authentication_mode": "disabled"}'), "no authentication.*RAY_AUTH_MODE=disabled"),
        ((403, b""), (200, b'{"authentication_mode": "token"}'), "refused the token"),
        ((401, b""), (401, b"<html>"), "RAY_JOB_HEADERS"),
    ],
)
def test_each_kind_of_server_gets_its_own_advice(serve, version, mode, advice):
    serve(HOST).answers = {"/api/version": version, "/api/authentication_mode": mode}
    with pytest.raises(Error, match=advice):
        JobServer(HOST).check()
