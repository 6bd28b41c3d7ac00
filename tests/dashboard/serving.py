from contextlib import contextmanager
from threading import Thread

from rundelta.dashboard.server import serving


@contextmanager
def running(root):
    with serving(root, 0) as server:
        thread = Thread(target=server.serve_forever, args=(0.02,))
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()
