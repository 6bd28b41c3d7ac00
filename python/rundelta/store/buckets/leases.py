"""A lock in a bucket: an object that its holder keeps rewriting, and that others may take once it is old.

Leases spare writers from meeting. No episode rests on one, since every write of a run is conditional too.
"""

import secrets
import threading
import time
from contextlib import suppress
from typing import Self

from rundelta.base.canonical import digest
from rundelta.store.buckets.client import Bucket, BucketError, ChangedError, Entry

SECONDS = 20.0  # that a killed holder delays the next
_FOLDER = ".poisson/rundelta-locks"


class Lease:
    """Without `wait`, one whose holder proves to be alive raises BlockingIOError."""

    def __init__(self, bucket: Bucket, name: str, *, wait: bool = True) -> None:
        self._bucket, self._key, self._wait = bucket, f"{_FOLDER}/{digest(name)[:32]}", wait
        self._ended, self._in_turn = threading.Event(), threading.Lock()

    def __enter__(self) -> Self:
        replacing = None
        while True:
            with suppress(ChangedError):
                self._write(replacing)
                break
            replacing = self._lapsed()
        threading.Thread(target=self._keep, name="rundelta-lease", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        with self._in_turn, suppress(BucketError):  # then it lapses
            if self._is_ours():
                self._bucket.delete([self._key])

    def confirm(self) -> None:
        """Refuse to go on after another writer has taken over, as it may while this one is paused or cut off."""
        with self._in_turn:
            if not self._is_ours():
                raise ChangedError(
                    f"another writer of {self._bucket.url} has taken over this work: leave it to that one"
                )
            self._write(self._held)

    def confirm_if_late(self) -> None:
        """No request while the lease is too young for anyone to have taken it."""
        if time.time() - self._renewed > SECONDS / 2:  # the monotonic clock stops while a laptop sleeps
            self.confirm()

    def _is_ours(self) -> bool:
        return (now := self._bucket.head(self._key)) is not None and now.etag == self._held.etag

    def _write(self, replacing: Entry | None) -> None:
        asked = time.time()
        self._held = self._bucket.put(self._key, secrets.token_hex(16).encode(), replacing)
        self._renewed = asked

    def _keep(self) -> None:
        while not self._ended.wait(SECONDS / 5):
            with suppress(BucketError):  # the next write tells of it
                self.confirm()

    def _lapsed(self) -> Entry | None:
        """Wait until the lease is old, or gone. Its age is by the service's clock, as machines' clocks differ."""
        self._bucket.overwrite(clock := f"{_FOLDER}/clock", secrets.token_hex(16).encode())
        now, started = self._bucket.head(clock), time.monotonic()
        first = seen = self._bucket.head(self._key)
        while now and first and seen and now.modified + time.monotonic() - started - seen.modified < SECONDS:
            if seen.etag != first.etag and not self._wait:
                raise BlockingIOError
            time.sleep(SECONDS / 80)
            seen = self._bucket.head(self._key)
        return seen if now else None
