"""The rest of the code behind an experiment: the user's own modules, and the git commit."""

import ast
import re
import subprocess
import sys
import sysconfig
import warnings
from collections.abc import Iterator
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path
from types import ModuleType

from rundelta.base.canonical import digest, file_digest
from rundelta.base.text import printable
from rundelta.base.version import TOOL
from rundelta.evidence.program import MAX_SOURCE_BYTES

# The format has one source file, so a Plan holds these as execution controls.
MODULES, COMMIT = "modules", "git commit"
MOST_MODULES = 256

_STANDARD = sysconfig.get_path("stdlib") + "/"
_INSTALLED = re.compile("/(site|dist)-packages/")


def own_modules(subject: Path | None) -> tuple[dict[str, Path], set[str]]:
    """The files of the modules that are not installed, by name; and the top-level names that they import.

    Besides those loaded, the imports of `subject` are followed: a function may import only when it runs.
    """
    modules = {name: path for name, module in sys.modules.copy().items() if (path := _loaded(name, module))}
    own_name = next((name for name, path in modules.items() if path == subject), "")
    waiting, met = [(own_name, subject)] if subject else [], set[str]()
    while waiting:
        for name in set(_imports(*waiting.pop())) - met:
            met.add(name)
            if path := modules.get(name) or _own_file(name, (spec := _spec(name)) and spec.origin):
                modules[name] = path
                waiting.append((name, path))
    others = {name: path for name, path in sorted(modules.items()) if path != subject}
    others.pop("__mp_main__", None)  # multiprocessing's second name for the script
    return others, {name.partition(".")[0] for name in met}


def digests(modules: dict[str, Path]) -> dict[str, str]:
    """Each file's SHA-256. Those that a Plan has no room for share one."""
    found = []
    for name, path in modules.items():
        with suppress(OSError):  # deleted since it was imported
            found.append((printable(name).encode()[-160:].decode(errors="ignore"), file_digest(path)))
    rest = found[MOST_MODULES:]
    return dict(found[:MOST_MODULES]) | ({"<others>": digest(repr(rest))} if rest else {})


def _loaded(name: str, module: object) -> Path | None:
    # Any ordinary look at a lazy module would load it.
    is_module = issubclass(type(module), ModuleType)
    return _own_file(name, object.__getattribute__(module, "__dict__").get("__file__")) if is_module else None


def _own_file(name: str, file: object) -> Path | None:
    if not (isinstance(file, str) and file.endswith(".py")) or _INSTALLED.search(file):
        return None
    is_ours = name.partition(".")[0] == TOOL or file.endswith(f"/{TOOL}/__main__.py")
    return None if is_ours or file.startswith(_STANDARD) else Path(file).absolute()


def _spec(name: str) -> ModuleSpec | None:
    """Where a module is, without importing its package as `find_spec` would."""
    package, _, last = name.rpartition(".")
    with suppress(ImportError, ValueError, AttributeError, KeyError):
        if not package:
            return find_spec(name)
        folders = spec.submodule_search_locations if (spec := _spec(package)) else None
        return PathFinder.find_spec(last, list(folders)) if folders else None
    return None


def _imports(module: str, path: Path) -> Iterator[str]:
    """Every module that a file may import, anywhere in it, and the packages above those."""
    package = module if path.name == "__init__.py" else module.rpartition(".")[0]
    for node in _nodes(path):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                with suppress(ImportError):  # a relative import outside a package
                    parts = [*_base(node, package), *alias.name.split(".")]
                    yield from (".".join(parts[:end]) for end in range(1, len(parts) + 1))


def _base(node: ast.Import | ast.ImportFrom, package: str) -> list[str]:
    if isinstance(node, ast.Import):
        return []
    return resolve_name("." * node.level + (node.module or ""), package).split(".")


def _nodes(path: Path) -> Iterator[ast.AST]:
    with suppress(OSError, SyntaxError, ValueError, RecursionError, MemoryError):
        if path.stat().st_size <= MAX_SOURCE_BYTES:
            with warnings.catch_warnings(action="ignore"):
                return ast.walk(ast.parse(path.read_bytes()))
    return iter(())


def git_commit(folder: Path) -> str | None:
    """What is checked out in the repository that holds `folder`, if there is one."""
    command = "git", "rev-parse", "--verify", "--quiet", "HEAD"
    try:
        return (
            subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=10).stdout.strip()
            or None
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
