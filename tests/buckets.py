"""A real S3 server on loopback, and a proxy before it that counts, delays and breaks requests."""

import http.client
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

KEY, SECRET, BUCKET = "dummy-key-id", "dummy-secret-key", "team"
MINIO = shutil.which("minio", path=os.pathsep.join([f"{sys.prefix}/minio/bin", *os.get_exec_path()]))
NO_MINIO = "needs an S3 server: micromamba create -y -p .venv/minio -c conda-forge minio-server"


def settings(port):
    """With keys and an endpoint given, no library looks for either anywhere else."""
    return {
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ENDPOINT_URL_S3": f"http://127.0.0.1:{port}",
        "AWS_ALLOW_HTTP": "true",
        "AWS_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_PROXY": "127.0.0.1",
    }


@cache
def closed_port():
    """One that this process holds, and where nothing listens."""
    held = socket.socket()
    held.bind(("127.0.0.1", 0))
    port = held.getsockname()[1]
    held.detach()
    return port


@contextmanager
def server(folder):
    """Yields its port. It has one bucket."""
    Path(folder, "data", BUCKET).mkdir(parents=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    private = {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "HOME": str(folder)}
    env = {"MINIO_ROOT_USER": KEY, "MINIO_ROOT_PASSWORD": SECRET, "MINIO_CI_CD": "on", **private}
    command = [MINIO, "server", "--quiet", "--address", f"127.0.0.1:{port}", f"{folder}/data"]
    with subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            while not _is_ready(port):
                assert process.poll() is None, "minio did not start"
                time.sleep(0.05)
            yield port
        finally:
            process.kill()


def _is_ready(port):
    with suppress(OSError):
        return _ask(port, "GET", "/minio/health/cluster")[0] == 200
    return False


def _ask(port, method, path, body=None, headers=()):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    try:
        connection.request(method, path, body, dict(headers))
        response = connection.getresponse()
        return response.status, response.getheaders(), response.read()
    finally:
        connection.close()


class Proxy(ThreadingHTTPServer):
    """`meddle(method, path, forward)` answers each request, with a status or with what `forward()` gives."""

    request_queue_size = 256

    def __init__(self, upstream):
        super().__init__(("127.0.0.1", 0), _Forward)
        self.upstream, self.port = upstream, self.server_address[1]
        self.reset()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def reset(self):
        self.meddle = lambda method, path, forward: forward()
        self.answered = []  # method, path and the bytes sent back

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):  # a killed client
            super().handle_error(request, client_address)

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Forward(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def forward(self):
        proxy, body = self.server, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = self.command, self.path
        answer = proxy.meddle(*request, lambda: _ask(proxy.upstream, *request, body, self.headers.items()))
        status, headers, data = (answer, [], b"") if isinstance(answer, int) else answer
        proxy.answered.append((*request, len(data)))
        self.send_response_only(status)
        for name, value in ({"Content-Length": str(len(data))} | dict(headers)).items():
            if name not in ("Transfer-Encoding", "Connection"):
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward
