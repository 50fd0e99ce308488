"""Building HTML and SVG so that text is escaped unless it is known to be markup."""

import html
from collections.abc import Iterable

from rayjt.report.text import printable


class Markup(str):
    """Text that `tag` made, or that is part of this package."""


Content = str | Iterable["Content"]


def tag(name: str, /, *children: Content, **attributes: str | float | None) -> Markup:
    """An element. `class_` stands for "class" and `stroke_width` for "stroke-width"; None leaves an attribute out."""
    written = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{_escaped(value) if isinstance(value, str) else round(value, 2)}"'
        for key, value in attributes.items()
        if value is not None
    )
    return Markup(f"<{name}{written}>" + ("" if name in ("input", "meta") else f"{_joined(children)}</{name}>"))


def _joined(content: Content) -> str:
    if isinstance(content, str):
        return content if isinstance(content, Markup) else _escaped(content)
    return "".join(map(_joined, content))


def _escaped(text: str) -> str:
    return html.escape("\n".join(map(printable, text.split("\n"))))
