"""An SVG drawn from the top down. Users' text only ever enters it as text."""

from functools import cache, lru_cache
from importlib.resources import files
from textwrap import wrap
from typing import Any, Self
from unicodedata import east_asian_width
from xml.etree.ElementTree import Element, SubElement, tostring

from rundelta.base.text import printable

WIDE, NARROW = 820, 340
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
    return files("rundelta.render.charts").joinpath("chart.css").read_text(encoding="utf-8")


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
    """Cut in the middle, as labels tend to differ at their ends."""
    text, keep = legible(text), min(len(text), int(width / 4))
    short = text
    while text_width(short) > width and keep > 1:
        keep -= 1
        short = f"{text[: keep // 2]}…{text[keep // 2 - keep :]}"
    return short


class Canvas:
    """`y` is how far down the drawing has come. A `tone` is one or more classes of chart.css."""

    def __init__(self, width: float, element: Element | None = None) -> None:
        self.width, self.y = width, 0.0
        self.narrow = width < 500
        self.element = Element("g") if element is None else element

    def add(self, tag: str, tone: str = "", content: str = "", **attributes: Any) -> Element:
        spelled = {
            name.replace("_", "-"): value if isinstance(value, str) else f"{round(value, 2):g}"
            for name, value in attributes.items()
        }
        child = SubElement(self.element, tag, spelled | {"class": tone} if tone else spelled)
        child.text = legible(content)
        return child

    def group(self, tip: str, condition: str | None = None) -> Self:
        """Marks that share a tooltip, and that a page links to their condition."""
        group = type(self)(self.width, self.add("g", **({"data_condition": condition} if condition else {})))
        group.add("title", content=tip)
        return group

    def text(self, x: float, y: float, text: str, tone: str = "", anchor: str = "start", **more: Any) -> None:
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
        root = Canvas(width).add(
            "svg",
            "rd-chart rd-alone" if alone else "rd-chart",
            xmlns="http://www.w3.org/2000/svg",
            role="img",
            width=width,
            height=height,
            viewBox=f"{-margin} {-margin} {width} {height}",
        )
        frame = Canvas(width, root)
        frame.add("title", content=title)
        frame.add("desc", content=caption)
        if alone:
            frame.add("style").text = style()
            frame.box(-margin, -margin, width, height, "paper", rx=10)
        root.append(self.element)
        return tostring(root, encoding="unicode")
