"""The requests that `rayjt submit` makes of Ray's job server, with no need for Ray on this side."""

import contextlib
import http.client
import ipaddress
import json
import os
import re
import shutil
import ssl
from typing import Any, BinaryIO
from urllib.parse import quote, urlencode, urlsplit

from rayjt.model.errors import Error, InputError
from rayjt.runtime.ray.node import users_token

_SECONDS_TO_CONNECT = 5
_SECONDS_TO_ANSWER = 120
_OLDEST_RAY = 2, 49
#: Older servers fail on a request that names no agent.
_HEADERS = {"User-Agent": "rayjt", "Connection": "close"}


class Unreachable(Error):
    """The server did not answer, which may pass."""


def with_scheme(address: str) -> str:
    """The URL for an address. A bare HOST:PORT gets HTTPS unless it is on loopback, since the token is sent to it.

    Names are not looked up: what one stands for now need not be what it stands for at the next request.
    """
    if "://" in address:
        return address
    host = urlsplit(f"//{address}").hostname or ""
    try:
        is_loopback = ipaddress.ip_address(host).is_loopback
    except ValueError:
        is_loopback = host == "localhost"
    return f"{'http' if is_loopback else 'https'}://{address}"


def default_address() -> str:
    """As for Ray's own client: `RAY_API_SERVER_ADDRESS`, or else `RAY_ADDRESS`, which may name a head node."""
    if address := os.environ.get("RAY_API_SERVER_ADDRESS"):
        return address
    address = os.environ.get("RAY_ADDRESS", "")
    if address.startswith(("http://", "https://")):
        return address
    advice = "Give the job server's URL with --address, or in RAY_API_SERVER_ADDRESS. Its usual port is 8265."
    if address in ("", "local") or "://" in address:
        raise InputError(advice)
    from rayjt.runtime.ray.job_server import job_server_of

    try:
        return job_server_of(address)
    except Error as error:
        raise Error(f"The head node in RAY_ADDRESS named no job server. {error}\n{advice}") from None


def _users_headers() -> dict[str, str]:
    """Those of `RAY_JOB_HEADERS`, for a gateway before the cluster. They are secrets, so no error repeats them."""
    try:
        headers = json.loads(os.environ.get("RAY_JOB_HEADERS") or "{}")
        if all(re.fullmatch(r"[!-9;-~]+", name) and re.fullmatch(r"[ -~]*", text) for name, text in headers.items()):
            return {name.title(): text for name, text in headers.items()}
    except (ValueError, AttributeError, TypeError):
        pass
    raise InputError('RAY_JOB_HEADERS must be a JSON object of header names and plain text, as {"KEY": "VALUE"}.')


class JobServer:
    """The server at `url`. The token goes to it alone: through no proxy, and after no redirect."""

    def __init__(self, url: str) -> None:
        try:
            self.url = with_scheme(url).rstrip("/")
            self._parts = urlsplit(self.url)
            is_usable = self._parts.scheme in ("http", "https") and self._parts.hostname and self._parts.port != 0
        except ValueError:
            is_usable = False
        if not is_usable:
            raise InputError(f"{url} is not the URL of a Ray job server, such as http://127.0.0.1:8265.")
        token = None if os.environ.get("RAY_AUTH_MODE", "").lower() == "disabled" else users_token()
        self._own_headers = _users_headers()
        self._headers = ({"Authorization": f"Bearer {token}"} if token else {}) | self._own_headers
        self._tls = ssl.create_default_context() if self._parts.scheme == "https" else None

    def check(self) -> None:
        """Fail now, before any file is sent, if this is no job server, is too old or refuses the token."""
        answer = self._json("GET", "/api/version")
        if not isinstance(answer, dict) or "ray_version" not in answer:
            raise Error(f"{self.url} is not a Ray job server. Its usual port is 8265.")
        version = re.match(r"(\d+)\.(\d+)", str(answer["ray_version"]))
        if version and tuple(map(int, version.groups())) < _OLDEST_RAY:
            oldest = ".".join(map(str, _OLDEST_RAY))
            raise Error(f"The cluster at {self.url} runs Ray {version[0]}, and rayjt needs {oldest} or later there.")

    def jobs(self) -> list[dict[str, Any]]:
        """Ray's own records of all its jobs."""
        return self._json("GET", "/api/jobs/") or []

    def start(self, job: str, entrypoint: str, runtime_env: dict[str, Any]) -> None:
        self._json("POST", "/api/jobs/", {"submission_id": job, "entrypoint": entrypoint, "runtime_env": runtime_env})

    def describe(self, job: str) -> dict[str, Any] | None:
        """Ray's own record of a job, if it has one."""
        return self._json("GET", f"/api/jobs/{quote(job, safe='')}")

    def stop(self, job: str) -> None:
        self._json("POST", f"/api/jobs/{quote(job, safe='')}/stop")

    def put_package(self, name: str, content: bytes) -> None:
        """Store up to 100 MiB in the head node's memory."""
        self._request("PUT", f"/api/packages/gcs/{name}", content).close()

    def lease_package(self, name: str) -> bool:
        """Whether the package is there. Ray deletes it ten minutes from now, unless a job then uses it."""
        with self._request("GET", f"/api/packages/gcs/{name}") as response:
            return response.status != 404

    def download(self, node: str, path: str, destination: BinaryIO) -> None:
        """Copy a file that a node serves from below its log folder."""
        query = urlencode({"node_id": node, "filename": path, "lines": -1, "timeout": 24 * 3600})
        with self._request("GET", f"/api/v0/logs/file?{query}") as response:
            try:
                shutil.copyfileobj(response, destination, 2**20)
            except (http.client.HTTPException, ConnectionError, TimeoutError, ssl.SSLError) as error:
                raise Unreachable(f"The download from {self.url} broke off: {error!r}.") from None

    def _json(self, method: str, path: str, record: Any = None) -> Any:
        with self._request(method, path, None if record is None else json.dumps(record).encode()) as response:
            try:
                return None if response.status == 404 else json.load(response)
            except ValueError:
                raise Error(f"{self.url} is not a Ray job server. Its usual port is 8265.") from None

    def _request(self, method: str, path: str, body: bytes | None = None) -> http.client.HTTPResponse:
        response = self._response(method, path, body, self._headers)
        if response.status == 200 or (response.status == 404 and method == "GET"):
            return response
        with response:
            raise self._refusal(response)

    def _response(
        self, method: str, path: str, body: bytes | None, headers: dict[str, str]
    ) -> http.client.HTTPResponse:
        connection = self._connection()
        try:
            connection.connect()
            connection.sock.settimeout(_SECONDS_TO_ANSWER)
            connection.request(method, self._parts.path + path, body, _HEADERS | headers)
            return connection.getresponse()
        except (OSError, http.client.HTTPException) as error:
            connection.close()
            raise Unreachable(self._explain_failure(error)) from None

    def _connection(self) -> http.client.HTTPConnection:
        host = str(self._parts.hostname)
        if self._tls:
            port = self._parts.port or http.client.HTTPS_PORT
            return http.client.HTTPSConnection(host, port, timeout=_SECONDS_TO_CONNECT, context=self._tls)
        return http.client.HTTPConnection(host, self._parts.port or http.client.HTTP_PORT, timeout=_SECONDS_TO_CONNECT)

    def _explain_failure(self, error: Exception) -> str:
        if isinstance(error, ssl.SSLCertVerificationError):
            return (
                f"The certificate of {self.url} is not trusted: {error.verify_message.rstrip('.')}. "
                "SSL_CERT_FILE can name a file with the authority that signed it."
            )
        if isinstance(error, ssl.SSLError):
            return (
                f"{self.url} does not answer in HTTPS. Use an SSH tunnel, or, on a network that you trust, "
                f"give {self._parts._replace(scheme='http').geturl()} to send the token and the data unencrypted."
            )
        cause = error.strerror or error if isinstance(error, OSError) else "what answers is no HTTP server"
        return f"No Ray job server answers at {self.url}: {cause}."

    def _refusal(self, response: http.client.HTTPResponse) -> Error:
        if location := response.getheader("Location"):
            return Error(f"{self.url} redirects to {location}. The token goes only to the address that you give.")
        if response.status in (401, 403):
            return Error(f"The job server at {self.url} {self._explain_denial()}")
        last_line = response.read(2**16).decode(errors="replace").strip().rpartition("\n")[2][:300]
        kind = Unreachable if response.status >= 500 else Error
        return kind(f"The job server at {self.url} answered {response.status} {response.reason}: {last_line}")

    def _explain_denial(self) -> str:
        """A Ray with tokens, or one that could have them, tells anyone which it is. An older one denies nobody."""
        mode = None
        with (
            contextlib.suppress(Unreachable, OSError, http.client.HTTPException, ValueError, TypeError, KeyError),
            self._response("GET", "/api/authentication_mode", None, self._own_headers) as response,
        ):
            mode = json.loads(response.read(2**16))["authentication_mode"]
        if mode is None:
            return "lies behind a gateway that denied the request. RAY_JOB_HEADERS can hold the headers that it needs."
        if mode == "disabled":
            return (
                "has no authentication, and so refuses a token. Anyone who can reach it could read the job's files. "
                "To use it all the same, set RAY_AUTH_MODE=disabled."
            )
        if "Authorization" in self._own_headers:
            return "refused the Authorization in RAY_JOB_HEADERS, which is sent in place of the token."
        problem = "refused the token" if "Authorization" in self._headers else "needs a token"
        return f"{problem}. Set RAY_AUTH_TOKEN to the cluster's, or RAY_AUTH_TOKEN_PATH to a file that holds it."
