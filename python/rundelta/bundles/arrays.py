"""One real matrix in one `.npz` archive."""

import io
import math
import zipfile
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from rundelta.base.errors import first_line, listing
from rundelta.bundles.errors import BundleError

MAX_ARRAY_BYTES = 4 * 2**30

_REAL_KINDS = "fiu"
_HEADER_READERS = {(1, 0): npy.read_array_header_1_0, (2, 0): npy.read_array_header_2_0}


def check_matrix(matrix: Any, name: str, shape: tuple[int, int]) -> None:
    if not isinstance(matrix, np.ndarray):
        raise BundleError(f"{name} must be a NumPy array of shape {shape}, not {type(matrix).__name__}")
    if np.ma.is_masked(matrix):
        raise BundleError(f"{name} has masked cells, and a mask is not saved; fill them with NaN")
    _check_form(name, matrix.dtype, matrix.shape, shape)


def pack(matrix: Any, name: str) -> bytes:
    """The archive's bytes. It is not compressed: measured floats barely shrink, and deflating is slow."""
    archive, members = io.BytesIO(), {name: matrix}
    try:
        np.savez(archive, allow_pickle=False, **members)
    except ValueError as error:
        raise BundleError(f"{name} must be an array of numbers ({first_line(error)})") from None
    return archive.getvalue()


def unpack(data: bytes, name: str, shape: tuple[int, int]) -> np.ndarray:
    """The archive's matrix. Its header is judged before any of it is allocated or inflated."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if archive.namelist() != [f"{name}.npy"]:
                raise BundleError(f"{name}.npz must hold only {name}.npy, not {listing(archive.namelist())}")
            [entry] = archive.infolist()
            with archive.open(entry) as member:
                return _read_member(member, entry.file_size, name, shape)
    except (BundleError, MemoryError):
        raise
    except Exception as error:  # zipfile, its codecs and NumPy's header parser raise a dozen types
        raise BundleError(f"{name}.npz is a broken archive ({first_line(error)})") from None


def _read_member(member: IO[bytes], size: int, name: str, shape: tuple[int, int]) -> np.ndarray:
    version = npy.read_magic(member)
    if version not in _HEADER_READERS:
        raise ValueError(f"NPY format {version[0]}.{version[1]} is not one that matrices are written in")
    found, _, dtype = _HEADER_READERS[version](member)
    if dtype.hasobject:
        raise BundleError(f"{name}.npz holds pickled objects, which are never loaded")
    _check_form(name, dtype, found, shape)
    if member.tell() + math.prod(shape) * dtype.itemsize != size:
        raise ValueError("its length differs from what its header says")
    member.seek(0)
    return npy.read_array(member, allow_pickle=False)


def _check_form(name: str, dtype: np.dtype, found: tuple[int, ...], shape: tuple[int, int]) -> None:
    if dtype.kind not in _REAL_KINDS:
        raise BundleError(f"{name} must hold floats or integers, not {dtype}")
    if math.prod(found) * dtype.itemsize > MAX_ARRAY_BYTES:
        raise BundleError(
            f"{name} of shape {found} is past the limit of {MAX_ARRAY_BYTES >> 30} GiB an array"
        )
    if found != shape:
        raise BundleError(f"{name} has shape {found}, but the configs and column names call for {shape}")
