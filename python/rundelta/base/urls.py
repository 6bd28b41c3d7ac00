"""People know a bucket's files by their URLs, and not by the paths of our private copies."""

import os
import re

MIRRORS = "rundelta-mirror-"  # starts the name of each temporary folder of such copies


def with_urls(text: str) -> str:
    if MIRRORS not in text:
        return text
    import tempfile

    home = re.escape(os.path.realpath(tempfile.gettempdir()))
    return re.sub(rf"{home}/{MIRRORS}\w+/(\w+):/", r"\1://", text)
