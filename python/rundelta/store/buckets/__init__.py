"""A store in a bucket, which the rest of the package uses as a private local folder: its mirror.

`refresh` makes part of the mirror as the bucket is now, with empty stand-ins of the right size for the large
files, and `fetch` fills those in. Every function here does nothing for a path outside a mirror.
"""

from rundelta.store.buckets.client import BucketError, ChangedError, each
from rundelta.store.buckets.mirror import bring, fetch, is_mirrored, mirror_for, share, url_of
from rundelta.store.buckets.publishing import (
    clear_abandoned,
    copy_to,
    entering,
    naming,
    publish,
    withdraw,
    writing,
)
from rundelta.store.buckets.reading import refresh
from rundelta.store.buckets.urls import bucket_url

__all__ = [
    "BucketError",
    "ChangedError",
    "bring",
    "bucket_url",
    "clear_abandoned",
    "copy_to",
    "each",
    "entering",
    "fetch",
    "is_mirrored",
    "mirror_for",
    "naming",
    "publish",
    "refresh",
    "share",
    "url_of",
    "withdraw",
    "writing",
]
