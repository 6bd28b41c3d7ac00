"""Serving a dashboard to whoever on this machine has its address."""

from collections.abc import Callable, Generator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from re import fullmatch
from secrets import compare_digest, token_urlsafe
from socketserver import TCPServer
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import unquote

from rundelta.base.errors import InputError
from rundelta.dashboard import STALE, build, note_failure
from rundelta.dashboard.building import build_apart
from rundelta.report.pages.templating import render

_LOCAL_HOST = r"(?i)(localhost|127\.0\.0\.1|\[::1\])(:[0-9]{1,5})?"
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_MAIN = b'<main class="wrap">'
_HEADERS = {
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Content-Security-Policy": (
        "default-src 'none'; img-src data:; style-src 'self' 'unsafe-inline'; script-src 'self'; "
        "frame-ancestors 'none'"
    ),
}


class Server(ThreadingHTTPServer):
    """Listens on 127.0.0.1, under a random path. `refresh` is called before each page is sent."""

    def __init__(self, folder: Path, port: int, refresh: Callable[[], object]) -> None:
        self.folder, self.refresh = folder.resolve(), refresh
        self.prefix = f"/{token_urlsafe(18)}/"
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except OSError as error:
            raise InputError(
                f"cannot listen on port {port} ({error.strerror}): choose another with --port, or 0 for any"
            ) from None

    def server_bind(self) -> None:
        TCPServer.server_bind(self)  # without HTTPServer's look-up of the host's name

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.server_address[1]}{self.prefix}"

    def answer(self, target: str) -> tuple[HTTPStatus, str, bytes]:
        """The status, type and content for a request. Only the dashboard's own files are sent."""
        address = unquote(target.partition("?")[0]).removeprefix(self.prefix) or "index.html"
        if fullmatch(r"(\w{1,40}/)?\w[\w-]{0,80}\.(html|css|js)", address):
            warning = self._refreshed() if address.endswith(".html") else b""
            path = (self.folder / address).resolve()
            with suppress(OSError):
                if path.is_relative_to(self.folder) and path.suffix in _TYPES:
                    return (
                        HTTPStatus.OK,
                        _TYPES[path.suffix],
                        path.read_bytes().replace(_MAIN, _MAIN + warning, 1),
                    )
        return HTTPStatus.NOT_FOUND, _TYPES[".html"], render("missing.html", home=self.prefix).encode()

    def _refreshed(self) -> bytes:
        """The warning for a page, if that failed."""
        try:
            self.refresh()
        except Exception as error:  # the pages as they were are better than none
            note_failure(error)
            return STALE.encode()
        return b""


@contextmanager
def serving(root: Path, port: int) -> Generator[Server]:
    """A server for the store's dashboard, which is built in a temporary folder if the store is read-only."""
    with ExitStack() as stack:
        try:
            folder, update = build(root).parent, partial(build, root)
        except OSError:
            folder = Path(stack.enter_context(TemporaryDirectory(prefix="rundelta-")))
            update = partial(build_apart, folder, root)
            update()
        yield stack.enter_context(Server(folder, port, update))


class _Handler(BaseHTTPRequestHandler):
    server: Server  # ty: ignore[incompatible-mutable-override]
    timeout = 30

    def do_GET(self) -> None:
        prefix = self.server.prefix.encode()
        # A foreign name that resolves to this machine would let another site read the pages.
        if not fullmatch(_LOCAL_HOST, self.headers.get("Host", "")):
            self.send_error(HTTPStatus.FORBIDDEN, "Open this dashboard as localhost or 127.0.0.1")
        elif not compare_digest(self.path.encode()[: len(prefix)], prefix):
            self.send_error(HTTPStatus.FORBIDDEN, "Open the whole address that rundelta serve printed")
        else:
            with suppress(ConnectionError):
                self._send(*self.server.answer(self.path))

    do_HEAD = do_GET

    def _send(self, status: HTTPStatus, kind: str, body: bytes) -> None:
        self.send_response(status)
        own = {"Content-Type": f"{kind}; charset=utf-8", "Content-Length": str(len(body))}
        for name, value in (own | _HEADERS).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """The terminal keeps the address in view."""
