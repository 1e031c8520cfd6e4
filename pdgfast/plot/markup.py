"""HTML in which all that is not built here is escaped."""

from __future__ import annotations

from collections.abc import Iterable
from html import escape
from typing import TypeAlias

from pdgfast.display import printable

MAX_TEXT = 400  # characters of one piece of text


class Html(str):
    """Markup that is safe as it stands."""


Content: TypeAlias = "str | Iterable[Content]"


def render(content: Content) -> Html:
    if isinstance(content, Html):
        return content
    if isinstance(content, str):
        return Html(escape(printable(content, MAX_TEXT)))
    return Html("".join(map(render, content)))


def tag(selector: str, *content: Content, **attributes: str) -> Html:
    """An element, from a name with optional classes such as `td.number`."""
    name, *classes = selector.split(".")
    if classes:
        attributes["class"] = " ".join(classes)
    opening = "".join(f' {key}="{render(value)}"' for key, value in attributes.items())
    return Html(f"<{name}{opening}>{render(content)}</{name}>")


def table(heads: Iterable[Content], rows: Iterable[Iterable[Content]], kind: str) -> Html:
    head = tag("thead", tag("tr", (tag("th", cell) for cell in heads)))
    body = tag("tbody", (tag("tr", (tag("td", cell) for cell in row)) for row in rows))
    return tag("div.scroll", tag(f"table.{kind}", head, body))


def bar(share: float, kind: str = "resolved", colour: str = "") -> Html:
    """A track that is filled to `share`; empty for NaN."""
    style = f"width:{100 * min(share, 1) if share > 0 else 0:.1f}%"
    return tag(f"span.bar.{kind}", tag("i", style=style + (colour and f";background:{colour}")))
