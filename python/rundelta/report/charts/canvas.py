"""An SVG drawn from the top down. Users' text only ever enters it as text."""

from collections.abc import Sequence
from functools import cache, lru_cache
from html import escape
from importlib.resources import files
from textwrap import wrap
from typing import Any
from unicodedata import east_asian_width

from rundelta.base.text import printable
from rundelta.report.words import kept_apart

WIDE, NARROW = 820, 340
_BETWEEN = " · "
_SHAPES = {
    "dot": "m-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0",
    "up": "m0-5.5l5.5 9.5h-11z",
    "down": "m0 5.5l5.5-9.5h-11z",
    "square": "m-5-5h10v10h-10z",
    "dash": "m-7-1h14v2h-14z",
    "dashes": "m-7-1h5v2h-5zm9 0h5v2h-5z",
}


@cache
def style() -> str:
    return files("rundelta.report.charts").joinpath("chart.css").read_text(encoding="utf-8")


def legible(text: str) -> str:
    """Without the characters that XML forbids."""
    return printable(text).replace("\ufffe", "\ufffd").replace("\uffff", "\ufffd")


@lru_cache(4096)
def _advance(character: str) -> float:
    if east_asian_width(character) in "WF" or character in "mwMW%@→…":
        return 12
    return 4 if character in "iljtfrI.,:;'|!·()/ " else 8.2 if character.isupper() else 7.3


def text_width(text: str) -> float:
    """In pixels at the usual size: a generous guess, since the reader's font is not known."""
    return sum(map(_advance, text[:400]))


def fitted(text: str, width: float) -> str:
    """A label of several values loses from its longest ones first, so that every value keeps a part."""
    if text_width(text := legible(text)) <= width:
        return text
    parts = text.split(_BETWEEN, max(int(width / 55) - 1, 0))
    room = width - text_width(_BETWEEN) * (len(parts) - 1)
    for done, place in enumerate(sorted(range(len(parts)), key=lambda place: text_width(parts[place]))):
        parts[place] = _cut(parts[place], room / (len(parts) - done))
        room -= text_width(parts[place])
    return _BETWEEN.join(parts)


def all_fitted(texts: Sequence[str], width: float) -> list[str]:
    """Labels that differ still do. Where that takes more than `fitted`, each of their values is kept apart alone."""
    shorts, values = {text: fitted(text, width) for text in texts}, [text.split(_BETWEEN) for text in texts]
    if len(set(shorts.values())) == len(shorts):
        return [shorts[text] for text in texts]
    if len({*map(len, values)}) == 1:
        room = (width + text_width(_BETWEEN)) / len(values[0]) - text_width(_BETWEEN)
        columns = (
            kept_apart(column, lambda text: _cut(text, max(room, 32))) for column in zip(*values, strict=True)
        )
        texts = [*map(_BETWEEN.join, zip(*columns, strict=True))]
    return kept_apart(texts, lambda text: fitted(text, width))


def _cut(text: str, width: float) -> str:
    """In the middle, as values tend to differ at their ends."""
    short, keep = text, min(len(text), int(width / 4))
    while text_width(short) > width + 0.01 and keep > 1:
        keep -= 1
        short = f"{text[: keep // 2]}…{text[keep // 2 - keep :]}"
    return short


@lru_cache(2048)  # the charts of a save share most of their ticks and rules
def _element(tag: str, tone: str, content: str, **attributes: Any) -> str:
    opening = _opening(tag, {"class": tone} | attributes)
    return f"{opening}>{escape(legible(content))}</{tag}>" if content else f"{opening}/>"


def _opening(tag: str, attributes: dict[str, Any]) -> str:
    for name, value in attributes.items():
        if value != "":
            spelled = escape(value) if isinstance(value, str) else f"{value:.5g}"
            tag += f' {name.replace("_", "-")}="{spelled}"'
    return f"<{tag}"


class Canvas:
    """`y` is how far down the drawing has come. A `tone` is one or more classes of chart.css."""

    def __init__(self, width: float) -> None:
        self.width, self.y = width, 0.0
        self.narrow = width < 500
        self._parts: list[str | Canvas] = []

    def __str__(self) -> str:
        return "".join(map(str, self._parts))

    def add(self, tag: str, tone: str = "", content: str = "", **attributes: Any) -> None:
        self._parts.append(_element(tag, tone, content, **attributes))

    def layer(self, tag: str = "g", **attributes: Any) -> "Canvas":
        """A place in the drawing order that can be filled later."""
        inner = Canvas(self.width)
        self._parts += f"{_opening(tag, attributes)}>", inner, f"</{tag}>"
        return inner

    def group(self, tip: str, condition: str | None = None) -> "Canvas":
        """Marks that share a tooltip, and that a page links to their condition."""
        group = self.layer(data_condition=condition or "")
        group.add("title", content=tip)
        return group

    def text(self, x: float, y: float, text: str, tone: str = "", anchor: str = "", **more: Any) -> None:
        """`y` is the middle of the line."""
        if text:
            self.add("text", tone, text, x=x, y=y + 4, text_anchor=anchor, **more)

    def box(self, x: float, y: float, width: float, height: float, tone: str, **more: Any) -> None:
        self.add("rect", tone, x=x, y=y, width=width, height=height, **more)

    def line(self, x: float, y: float, to_x: float, to_y: float, tone: str, **more: Any) -> None:
        self.add("path", f"stroke {tone}", d=f"M{x:.1f} {y:.1f}L{to_x:.1f} {to_y:.1f}", **more)

    def mark(self, x: float, y: float, shape: str, tone: str, *, hollow: bool = False, **more: Any) -> None:
        outline = f"M{x:.1f} {y:.1f}{_SHAPES[shape]}"
        self.add("path", "paper" if hollow else tone, d=outline, **more)
        if hollow:
            self.add("path", f"stroke {tone}", d=outline, stroke_width=1.5)

    def legend(self, entries: list[tuple[str, str, str, dict[str, Any]]]) -> None:
        """Each entry is a label, then the shape, tone and options of its mark."""
        x = 0.0
        for label, shape, tone, options in entries:
            label = fitted(label, self.width - 24)
            if x and x + 20 + text_width(label) > self.width:
                x, self.y = 0, self.y + 20
            self.mark(x + 7, self.y + 9, shape, tone, **options)
            self.text(x + 19, self.y + 9, label, "muted")
            x += text_width(label) + 34
        self.y += 30

    def paragraph(self, text: str, tone: str, letter: float, leading: float) -> None:
        for line in wrap(legible(text), int(self.width / letter), max_lines=6, placeholder="…"):
            self.text(0, self.y + leading / 2, line, tone)
            self.y += leading

    def svg(self, title: str, caption: str, *, alone: bool) -> str:
        """A file of its own has its styles, paper and margin. In a page, the page brings those."""
        margin = 24 if alone else 0
        width, height = self.width + 2 * margin, round(self.y) + 2 * margin
        document = Canvas(width)
        root = document.layer(
            "svg",
            xmlns="http://www.w3.org/2000/svg",
            role="img",
            width=width,
            height=height,
            viewBox=f"{-margin} {-margin} {width} {height}",
            **{"class": "rd-chart rd-alone" if alone else "rd-chart"},
        )
        root.add("title", content=title)
        root.add("desc", content=caption)
        if alone:
            root._parts.append(f"<style>{style()}</style>")
            root.box(-margin, -margin, width, height, "paper", rx=10)
        root._parts.append(self)
        return str(document)
