"""`eddyflow.draw`: a graph as one web page that needs nothing else. The page's own code is in viewer/."""

from __future__ import annotations

import html
import json
import os
import re
from importlib.resources import files
from typing import Any

from eddyflow.formats import atomic
from eddyflow.graph import Graph, get_default_graph
from eddyflow.inspect.outline import outline
from eddyflow.inspect.targets import resolve
from eddyflow.inspect.wiring import upstream
from eddyflow.runtime.watching import title

_SCRIPTS = ("model.js", "layout.js", "scene.js", "camera.js", "panel.js", "search.js", "page.js")


class Drawing:
    """`html` is the page. A notebook shows it inline."""

    def __init__(self, heading: str, data: dict[str, Any]) -> None:
        viewer = files("eddyflow.inspect") / "viewer"
        parts = {
            "TITLE": html.escape(heading),
            "STYLE": (viewer / "page.css").read_text("utf-8"),
            "LAYOUT": (files("xstatic.pkg.dagre") / "data" / "dagre.min.js").read_text("utf-8"),
            # With no "<" in it, nothing in the data can end its element.
            "DATA": json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
            "SCRIPT": "\n".join((viewer / name).read_text("utf-8") for name in _SCRIPTS),
        }
        self.html = re.sub(r"\{\{(\w+)\}\}", lambda match: parts[match[1]], (viewer / "page.html").read_text("utf-8"))

    def save(self, path: str | os.PathLike[str]) -> None:
        with atomic.replacing(os.fspath(path)) as file:
            file.write(self.html.encode(errors="replace"))

    def _repr_html_(self) -> str:
        return (
            f'<iframe sandbox="allow-scripts" title="Graph" srcdoc="{html.escape(self.html)}" '
            'style="width: 100%; height: 640px; border: 1px solid #ccc; resize: vertical"></iframe>'
        )

    def __repr__(self) -> str:
        return '<A drawing of a graph. Show it in a notebook, or call .save("graph.html").>'


def draw(fetches: Any = None, path: str | os.PathLike[str] | None = None) -> Drawing:
    """Draw all that `fetches` depend on, or a whole Graph (by default, the default one). With `path`, save it too."""
    if fetches is None or isinstance(fetches, Graph):
        drawing = Drawing("Graph", outline((fetches or get_default_graph()).get_operations()))
    else:
        targets = resolve(fetches)[1]
        drawing = Drawing(title(targets), outline(upstream(targets), targets))
    if path is not None:
        drawing.save(path)
    return drawing
