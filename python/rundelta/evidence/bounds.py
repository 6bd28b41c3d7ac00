"""The size and nesting of a document, checked on its bytes before anything is built from them."""

from itertools import accumulate

from rundelta.evidence.errors import EvidenceError

MAX_DOCUMENT_BYTES = 4 * 2**20
MAX_NESTING = 32  # a valid document has at most 21; a near miss is left to be refused with its field

_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")  # +1 and -1 as signed bytes
_FILLER = bytes(set(range(256)) - set(b'[{]}"'))


def within_size(data: bytes) -> bytes:
    if len(data) > MAX_DOCUMENT_BYTES:
        raise EvidenceError("experiment_artifact_limit")
    return data


def admitted(data: bytes | str) -> bytes:
    """The bytes, if they are small and shallow enough to parse."""
    data = within_size(data.encode(errors="surrogatepass") if isinstance(data, str) else data)
    marks = data.replace(b"\\\\", b"").replace(b'\\"', b"").translate(_STEPS, _FILLER)
    # Dropping two adjacent quotes moves no bracket into or out of a string, and leaves little to split.
    outside_strings = b"".join(marks.replace(b'""', b"").split(b'"')[::2])
    if MAX_NESTING + 1 in accumulate(memoryview(outside_strings).cast("b")):
        raise EvidenceError("experiment_value_complexity")
    return data
