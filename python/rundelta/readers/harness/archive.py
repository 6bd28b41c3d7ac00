"""JSON members of a zip archive, including the Zstandard ones that zipfile cannot open before Python 3.14."""

import struct
import zipfile
import zlib
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa

from rundelta.base.errors import InputError, first_line
from rundelta.readers.harness.source import check_size, parse

MAX_UNPACKED_BYTES = 64 << 30
MAX_EXPANSION = 1000
_ALWAYS_UNPACKED_BYTES = 64 << 20
_ZSTANDARD = 93
# A local file header ends with the lengths of the name and extra field that precede the data (APPNOTE 4.3.7).
_LOCAL_HEADER = struct.Struct("<26xHH")


class Archive:
    def __init__(self, path: Path, file: BinaryIO) -> None:
        self._path, self._file = path, file
        self._zip = zipfile.ZipFile(file)
        # A name written twice means its last version.
        self.members = {member.filename: member for member in self._zip.infolist()}

    def load(self, name: str) -> Any:
        self.check([name])
        member = self.members[name]
        if member.compress_type == _ZSTANDARD:
            data = self._unpack_zstandard(member)
        else:
            with self._zip.open(member) as stream:
                data = stream.read(member.file_size)
        return parse(data, f"{name} in {self._path}")

    def check(self, names: list[str]) -> None:
        """Refuse by the declared sizes, before anything is unpacked; `load` never unpacks more than those."""
        members = [self.members[name] for name in names]
        for member in members:
            check_size(max(member.file_size, member.compress_size), f"{member.filename} in {self._path}")
        packed, unpacked = sum(m.compress_size for m in members), sum(m.file_size for m in members)
        if unpacked > min(MAX_UNPACKED_BYTES, max(_ALWAYS_UNPACKED_BYTES, MAX_EXPANSION * packed)):
            raise InputError(
                f"{self._path} unpacks to {unpacked >> 20:,} MiB, over the limit of "
                f"{MAX_UNPACKED_BYTES >> 30} GiB or {MAX_EXPANSION:,} times its size; "
                "export its outcomes as a table"
            )

    def _unpack_zstandard(self, member: zipfile.ZipInfo) -> bytes:
        self._file.seek(member.header_offset)
        self._file.seek(sum(_LOCAL_HEADER.unpack(self._file.read(_LOCAL_HEADER.size))), 1)
        packed = self._file.read(member.compress_size)
        data = pa.decompress(packed, member.file_size, codec="zstd", asbytes=True)
        if zlib.crc32(data) != member.CRC:
            raise zipfile.BadZipFile(f"bad checksum for {member.filename}")
        return data


@contextmanager
def opened(path: Path) -> Generator[Archive]:
    with path.open("rb") as file:
        try:
            yield Archive(path, file)
        # zipfile raises RuntimeError for a password or an unknown method, and pyarrow OSError for bad data.
        except (zipfile.BadZipFile, zlib.error, struct.error, EOFError, OSError, RuntimeError) as error:
            raise InputError(f"{path} is not a whole archive ({first_line(error)}); copy it again") from None
