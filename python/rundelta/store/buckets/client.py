"""Requests to a bucket. obstore finds the credentials, pages through lists, and retries with backoff."""

import os
import re
from collections.abc import Callable, Collection, Generator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from rundelta.base.errors import InputError, RundeltaError

RETRIES: Any = {"max_retries": 10, "retry_timeout": timedelta(seconds=60)}
_T = TypeVar("_T")
_R = TypeVar("_R")


class BucketError(RundeltaError, OSError):
    """A bucket that is missing, refuses or does not answer.

    It is no StoreError, which stands for damage that a reader may name and then leave out.
    """


class ChangedError(BucketError):
    """An object is not as the request supposed: another writer came first."""


class Entry(NamedTuple):
    key: str
    size: int
    etag: str
    modified: float  # by the service's clock
    version: str | None = None


def each(step: Callable[[_T], _R], items: Collection[_T], at_once: int = 48) -> list[_R]:
    """Requests mostly wait, so many go at once."""
    if len(items) < 2:
        return list(map(step, items))
    with ThreadPoolExecutor(min(at_once, len(items))) as pool:
        return list(pool.map(step, items))


@lru_cache(16)
def _connect(address: str, settings: frozenset[tuple[str, str]]) -> Any:
    for name, value in settings if address.startswith("s3:") else ():  # obstore panics at these
        if re.fullmatch("AWS_ENDPOINT(_URL(_S3)?)?", name) and not re.fullmatch(r"https?://[!-~]+", value):
            raise InputError(f"{name} is not an address such as https://host:9000: correct or unset it")
        if re.fullmatch(r"AWS_(\w*ACCESS_KEY\w*|SESSION_TOKEN|\w*REGION)", name) and re.search(
            "[^!-~]", value
        ):
            raise InputError(f"{name} has a space, a line break or another odd character in it: correct it")
    try:
        from obstore.store import from_url
    except ImportError:
        raise InputError("a bucket needs obstore: pip install 'rundelta[buckets]'") from None
    # No client_options: with any, those in the environment (plain HTTP, a proxy, timeouts) are ignored.
    return from_url(address, retry_config=RETRIES)


class Bucket:
    """The objects under one URL, by their keys below it."""

    def __init__(self, url: str) -> None:
        scheme, _, name, *folders = url.split("/")
        self.url, self._address = url, f"{scheme}//{name}"
        self._prefix = "".join(f"{folder}/" for folder in folders)
        self._client: Any = None

    def reconnect(self) -> None:
        """Take up the settings that the environment has now, such as renewed credentials."""
        self._client = None

    def below(self, folder: str) -> list[Entry]:
        with self._asking(folder) as client:
            entries = list(map(self._entry, client.list(self._prefix + folder).collect()))
        return _files(entries, folder)

    def inside(self, folder: str) -> tuple[list[str], list[str]]:
        """The names of the folders and of the files in one."""
        with self._asking(folder) as client:
            found = client.list_with_delimiter(self._prefix + folder)
        files = [entry.key for entry in _files(list(map(self._entry, found["objects"])), folder)]
        return [*map(_last_name, found["common_prefixes"])], [*map(_last_name, files)]

    def head(self, key: str) -> Entry | None:
        with suppress(FileNotFoundError), self._asking(key) as client:
            return self._entry(client.head(self._prefix + key))
        return None

    def download(self, key: str, path: Path, had: Entry | None = None) -> Entry | None:
        """None if there is no such object. If it is still the one that we `had`, nothing is written."""
        with suppress(FileNotFoundError), self._asking(key) as client:
            from obstore.exceptions import NotModifiedError

            try:
                found = client.get(self._prefix + key, options={"if_none_match": had.etag} if had else None)
            except NotModifiedError:
                return had
            entry = self._entry(found.meta)
            with path.open("wb") as file:
                file.writelines(found)
            return entry
        return None

    def put(self, key: str, data: bytes, replacing: Entry | None = None) -> Entry:
        """Write on condition that the object is still the one that it is `replacing`, or else does not exist."""
        known = {"e_tag": replacing.etag, "version": replacing.version} if replacing else {}
        mode = {name: value for name, value in known.items() if value} or "create"
        for _ in range(3):  # 409 says that two conditional writes met, and neither need have won
            with suppress(ChangedError):
                return self._put(key, data, mode)
            with suppress(FileNotFoundError), self._asking(key) as client:
                found = client.get(self._prefix + key)
                # A retry after a lost reply is refused because of its own first try.
                if (entry := self._entry(found.meta)).size == len(data) and found.bytes() == data:
                    return entry
                break
        raise self.changed(key)

    def overwrite(self, key: str, data: bytes) -> Entry:
        return self._put(key, data, "overwrite")

    def _put(self, key: str, data: bytes, mode: object) -> Entry:
        with self._asking(key) as client:
            # In one request: a killed upload of several would stay behind, unseen and paid for.
            done = client.put(self._prefix + key, data, mode=mode, use_multipart=False)
        return Entry(key, len(data), done["e_tag"], 0, done["version"])

    def delete(self, keys: Sequence[str]) -> None:
        if keys:
            with suppress(FileNotFoundError), self._asking(keys[0]) as client:
                client.delete([self._prefix + key for key in keys])

    def changed(self, key: str) -> ChangedError:
        return ChangedError(f"another writer has just changed {self.url}/{key}: try again")

    def _entry(self, meta: Mapping[str, Any]) -> Entry:
        key = f"{meta['path']}/".removeprefix(self._prefix)[:-1]
        return Entry(key, meta["size"], meta["e_tag"], meta["last_modified"].timestamp(), meta["version"])

    @contextmanager
    def _asking(self, key: str) -> Generator[Any]:
        try:
            if (client := self._client) is None:
                settings = [item for item in os.environ.items() if re.match("AWS_|GOOGLE_|AZURE_", item[0])]
                client = self._client = _connect(self._address, frozenset(settings))
            yield client
        except (InputError, TypeError, LookupError, AttributeError):  # these are not the bucket's
            raise
        except Exception as error:
            if isinstance(error, OSError) and error.errno:  # of the local disk
                raise
            raise self._ours(error, key) from None

    def _ours(self, error: Exception, key: str) -> OSError:
        """None of its text is passed on but a status and a code: the rest may quote a key or a signed address."""
        text, kind = str(error), type(error).__name__
        status = int(found[1]) if (found := re.search(r"status code: (\d{3})", text)) else 0
        code = found[1] if (found := re.search(r"<Code>([A-Za-z.]{1,60})</Code>", text)) else ""
        said = f"{status} {code}".strip()
        if code in ("NoSuchBucket", "ContainerNotFound"):
            return BucketError(f"there is no bucket {self._address}: create it, or correct its name")
        if isinstance(error, FileNotFoundError):
            return FileNotFoundError(f"there is no {self.url}/{key}")
        if kind in ("AlreadyExistsError", "PreconditionError"):
            return self.changed(key)
        if "redirect" in text.partition("Debug source")[0].rpartition(" - ")[2].lower():
            return BucketError(f"{self._address} is in another region: set AWS_REGION")
        if status == 501:
            return BucketError(
                f"{self._address} cannot write on a condition ({said}): use a service that can"
            )
        if status >= 500 or status in (408, 429):
            return BucketError(f"{self._address} is out of service ({said}): try again later")
        if status:
            return BucketError(
                f"{self.url} refused the request ({said}): check the credentials, what they allow, and the region"
            )
        if "builder error" in text:
            return BucketError(
                f"the endpoint of {self._address} is not an https:// address: correct it, or set AWS_ALLOW_HTTP=true"
            )
        return BucketError(
            f"no usable answer from {self._address}: check the network, and the endpoint and credentials "
            "in the environment"
        )


def _last_name(key: str) -> str:
    return key.rpartition("/")[2]


def _files(entries: list[Entry], folder: str) -> list[Entry]:
    """Consoles and mounts make an empty object for each folder, which is listed without its last slash."""
    parents = {folder, *(entry.key.rpartition("/")[0] for entry in entries)}
    return [one for one in entries if one.size or ("." in _last_name(one.key)[1:] and one.key not in parents)]
