"""Which URLs name a place in a bucket."""

import os
import re

from rundelta.base.errors import InputError

# A Path has made one slash of two.
_URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+):(/|$)")
_BUCKET = re.compile(r"(s3|gs|az)://?([a-z0-9][a-z0-9._-]+)((?:/[^?\x00-\x1f\x7f]*)?)")


def bucket_url(path: str | os.PathLike[str]) -> str | None:
    """In one spelling, or None for a local path. Any other URL is refused unshown, as it may hold a password."""
    if not (url := _URL.match(text := os.fspath(path))):
        return None
    if not (found := _BUCKET.fullmatch(text)) or {".", ".."} & {*found[3].split("/")}:
        raise InputError(
            f"cannot use that URL ({url[1]}://...): give a local path, or s3://BUCKET/PATH (or gs://, az://) "
            "with any credentials in the environment"
        )
    return "/".join([f"{found[1]}://{found[2]}", *filter(None, found[3].split("/"))])
