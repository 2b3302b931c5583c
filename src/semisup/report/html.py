"""Markup in which everything is escaped unless it was built here."""

import base64
import html
import io
from collections.abc import Iterable

from PIL import Image


class Markup(str):
    """Text that is already HTML."""


def tag(name: str, /, *children: object, **attributes: object) -> Markup:
    """Attribute names take `_` for `-`, and `class_` for `class`."""
    written = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{html.escape(str(value))}"' for key, value in attributes.items()
    )
    return Markup(f"<{name}{written}>" if name in ("img", "meta") else f"<{name}{written}>{joined(children)}</{name}>")


def joined(children: Iterable[object]) -> Markup:
    return Markup("".join(child if isinstance(child, Markup) else html.escape(str(child)) for child in children))


def table(header: list[str], rows: Iterable[Iterable[object]]) -> Markup:
    body = (tag("tr", *(tag("td", cell) for cell in row)) for row in rows)
    return tag("div", tag("table", tag("tr", *(tag("th", name) for name in header)), *body), class_="scrolls")


def section(title: str, *content: object) -> Markup:
    return tag("section", tag("h2", title), *content)


def picture(image: Image.Image, kind: str, description: str = "") -> Markup:
    """With its bytes in the page. `kind` is "png" or "jpeg"."""
    file = io.BytesIO()
    image.save(file, kind)
    return tag("img", src=f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}", alt=description)
