"""Tests wait for events, never for a length of time. A timeout only turns a hang into a failure."""

import time

PATIENCE = 600  # seconds, which no sound run comes near, even on a starved machine


def wait_until(happened):
    deadline = time.monotonic() + PATIENCE
    while not happened():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
