"""The command line: thin commands over the Python API, one module each in `commands/`."""

import os
import pkgutil
import sys
import traceback
import warnings
from importlib import import_module
from typing import Any

import click

from rundelta.base.errors import RundeltaError, hides_interrupt
from rundelta.base.text import printable
from rundelta.base.version import __version__
from rundelta.cli import commands

REFUSED, CRASHED, INTERRUPTED = 1, 3, 130


def _cause(error: Exception) -> object:
    if isinstance(error, OSError) and error.filename and not isinstance(error, RundeltaError):
        return f"cannot use {error.filename} ({error.strerror}): check the path and its permissions"
    return error


def _show_warning(message: object, *_: Any, **__: Any) -> None:
    click.echo(f"warning: {printable(message)}", err=True)


class Commands(click.Group):
    """Loads only the command that runs, and turns failures into the documented exit codes."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name.rstrip("_") for module in pkgutil.iter_modules(commands.__path__))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        module = "import_" if cmd_name == "import" else cmd_name
        return import_module(f"{commands.__name__}.{module}").command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with warnings.catch_warnings():
                warnings.showwarning = _show_warning  # ty: ignore[invalid-assignment]
                return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit):
            raise
        except BrokenPipeError:  # the reader, such as `head`, has all that it wants
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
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
