"""The templates and their assets. Every value is escaped unless a template says that it is markup."""

from base64 import b64encode
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from rundelta.base.canonical import digest
from rundelta.base.numbers import percent
from rundelta.base.text import counted, printable
from rundelta.base.version import __version__
from rundelta.report.charts import canvas
from rundelta.report.prose.events import spoken
from rundelta.report.words import change, interval, measures, relative, relative_interval, tone, unit, word


@cache
def asset(name: str) -> str:
    text = files("rundelta.report.pages").joinpath("assets", name).read_text(encoding="utf-8")
    return text + canvas.style() if name == "rundelta.css" else text


def _as_text(value: object) -> object:
    return value if isinstance(value, Markup) else "" if value is None else printable(value)


@cache
def environment() -> Environment:
    found = Environment(
        loader=PackageLoader("rundelta.report.pages"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_as_text,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    spelling = (
        counted,
        percent,
        tone,
        word,
        change,
        interval,
        measures,
        relative,
        relative_interval,
        unit,
        spoken,
    )
    found.filters |= {
        "wide": lambda chart: chart.figure(canvas.WIDE),
        "narrow": lambda chart: chart.figure(canvas.NARROW),
    }
    found.filters |= {function.__name__: function for function in spelling} | {"number": "{:,}".format}
    return found


def render(template: str, **context: Any) -> str:
    script_hash = b64encode(bytes.fromhex(digest(asset("rundelta.js")))).decode()
    shared = {"asset": asset, "script_hash": script_hash, "version": __version__}
    return environment().get_template(template).render(shared | context)
