"""Refusals: each is a RundeltaError, and also the built-in type that the format promises."""

import reprlib

from rundelta.base.errors import InputError, RundeltaError


class BundleError(InputError):
    """A table that cannot be saved, or files that are not a sound bundle."""


class MissingBundleError(RundeltaError, FileNotFoundError):
    """A bundle, or one of its files, is not there."""


class BundleExistsError(RundeltaError, FileExistsError):
    """The destination is taken."""


class MissingDesignPointError(RundeltaError, KeyError):
    """A replicate does not say which design point it belongs to."""

    __str__ = BaseException.__str__  # KeyError would put the sentence in quotes


def brief(value: object) -> str:
    """A value from a user or a file, short enough for one line of a message."""
    return " ".join(reprlib.repr(value).split("\n"))
