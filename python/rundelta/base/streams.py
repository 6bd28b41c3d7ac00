"""Standard output and error that outlast their reader."""

import io
import os
import sys
from typing import Any


class _Outlet(io.FileIO):
    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except OSError as error:
            # What follows goes nowhere, so that neither a child nor the flush at exit fails in its turn.
            with io.FileIO(os.devnull, "w") as nowhere:
                os.dup2(nowhere.fileno(), self.fileno())
            if not isinstance(error, BrokenPipeError):
                raise
            return super().write(data)


def outlast_readers() -> None:
    """Let this process run to its end, and its own exit code, after a reader such as `head` has left."""
    for name in "stdout", "stderr":
        if (stream := getattr(sys, name)) is None:  # closed from the start, as by `>&-`
            setattr(sys, name, io.TextIOWrapper(io.FileIO(os.devnull, "w"), "utf-8", "replace"))
        elif stream is getattr(sys, f"__{name}__"):
            stream.flush()
            outlet = io.BufferedWriter(_Outlet(stream.fileno(), "w", closefd=False))
            by_line = stream.line_buffering or stream.write_through
            setattr(sys, name, io.TextIOWrapper(outlet, stream.encoding, stream.errors, None, by_line))
