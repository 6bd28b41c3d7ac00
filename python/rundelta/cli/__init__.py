"""The command line: thin commands over the Python API, one module each in `commands/`."""

import atexit
import errno
import gc
import os
import sys
import traceback
import warnings
from importlib import import_module
from typing import Any

import click

from rundelta.base.errors import RundeltaError, hides_interrupt
from rundelta.base.streams import outlast_readers
from rundelta.base.text import printable
from rundelta.base.version import __version__

REFUSED, CRASHED, INTERRUPTED = 1, 3, 130

COMMANDS = {
    "Compare": {
        "demo": "See it work, on a small simulated experiment.",
        "diff": "Compare two result files, or two runs.",
        "check": "The same as a gate, with an exit code for CI.",
        "report": "The same as one HTML file.",
        "flips": "List the cases that broke, and their episodes.",
        "rank": "Rank several runs or files, with the ranks that the data allow.",
        "plan": "Find how many episodes a question needs.",
    },
    "Keep runs in a store": {
        "import": "Store tables or harness logs as runs.",
        "sweep": "Run a function over a grid of conditions.",
        "runs": "List the runs.",
        "sql": "Query the store.",
        "history": "Find the run that broke something.",
        "recompute": "Compare many runs, and save the results.",
        "compact": "Make runs quicker to read.",
        "verify": "Check that the store is sound.",
    },
    "Share": {
        "ui": "Build a dashboard of static pages.",
        "serve": "Serve the dashboard on this machine.",
        "export": "Send runs and results to MLflow or W&B.",
        "evidence": "Inspect a script, or the record of what a run used.",
        "bundle": "Show, verify and export result bundles.",
    },
}
# These end soon and run no one else's code, so searching the libraries' objects for cycles only delays them.
_BRIEF = {"diff", "check", "flips", "plan", "rank", "runs", "sql"}


def _cause(error: Exception) -> object:
    if isinstance(error, OSError) and not isinstance(error, RundeltaError):
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            return f"cannot write {error.filename or 'a file'} ({error.strerror}): make room, and try again"
        if error.filename:
            return f"cannot use {error.filename} ({error.strerror}): check the path and its permissions"
    return error


def _refuse_repeats(parent: click.Context, group: click.Group, args: list[str], seen: set[object]) -> None:
    """Click would keep an option's last value and drop the others, so each command's line is read ahead."""
    if not args or not (command := group.get_command(parent, args[0])):
        return
    ctx = click.Context(command, parent, args[0], resilient_parsing=True, **command.context_settings)
    _, rest, typed = command.make_parser(ctx).parse_args(args[1:])
    for option in typed:
        if isinstance(option, click.Option) and not (option.multiple or option.is_flag or option.count):
            if option.name in seen:
                ctx.fail(f"{' / '.join(option.opts)} takes one value: give it once")
            seen.add(option.name)
    if isinstance(command, click.Group):
        _refuse_repeats(ctx, command, rest, seen)


def _show_warning(message: object, *_: Any, **__: Any) -> None:
    click.echo(f"warning: {printable(message)}", err=True)


class Commands(click.Group):
    """Loads only the command that runs, and turns failures into the documented exit codes."""

    def __call__(self, *args: Any, **options: Any) -> Any:
        outlast_readers()
        if not args and _BRIEF.intersection(sys.argv[1:2]):
            gc.set_threshold(1_000_000)
            atexit.register(gc.freeze)
            os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")  # or its idle threads spin
        return super().__call__(*args, **options)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for section in COMMANDS.values() for name in section]

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        longest = max(map(len, self.list_commands(ctx)))
        for heading, section in COMMANDS.items():
            with formatter.section(heading):
                formatter.write_dl([(name.ljust(longest), text) for name, text in section.items()])

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in (names := self.list_commands(ctx)) and not ctx.resilient_parsing:
            from difflib import get_close_matches

            for meant in ["diff"] if args[0] == "compare" else get_close_matches(args[0], names, 1):
                ctx.fail(f"No such command {args[0]!r}. Did you mean {meant!r}?")
        if not ctx.resilient_parsing:
            _refuse_repeats(ctx, self, args, set())
        return super().resolve_command(ctx, args)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        module = "import_" if cmd_name == "import" else cmd_name
        return import_module(f"{__name__}.commands.{module}").command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with warnings.catch_warnings():
                warnings.showwarning = _show_warning  # ty: ignore[invalid-assignment]
                return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit):
            raise
        except (RundeltaError, OSError) as error:
            click.echo(f"rundelta: {printable(_cause(error))}", err=True)
            ctx.exit(REFUSED)
        except (KeyboardInterrupt, click.Abort):
            ctx.exit(INTERRUPTED)
        except Exception as error:
            if hides_interrupt(error):
                ctx.exit(INTERRUPTED)
            traceback.print_exc()
            ctx.exit(CRASHED)


@click.group("rundelta", cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="rundelta")
def main() -> None:
    """Did this change make things worse, where, and what could you not have seen?

    \b
    Start with:
      rundelta demo
      rundelta diff before.csv after.csv --axis task --success pass
    """
