"""The hypergraph in Graphviz's DOT language."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from pdgfast.display import number, printable, signature
from pdgfast.errors import require
from pdgfast.model import Edge, Model
from pdgfast.plot.findings import Findings

if TYPE_CHECKING:
    from pdgfast.solution import Solution

MAX_ARROWS = 260  # more make a picture that nobody can read, and a slow layout
MAX_NAMED = 16  # beyond this many edges, only the most blamed show their names
N_NAMED = 8
MAX_LABEL = 32
MAX_TOOLTIP = 400
LAYOUT = {"bgcolor": "white", "nodesep": 0.18, "ranksep": 0.3, "pad": 0.1, "pack": 14}
MIN_SCALE = 0.55  # a page scrolls rather than shrink the text further
COLD, HOT = (0xA8, 0xB0, 0xBA), (0xC2, 0x2B, 0x1D)
WARM = (0xF0, 0xB0, 0x5A)


def colour(share: float) -> str:
    """Grey for no blame, and from amber to red as `share` goes to 1."""
    start, end, t = (
        (WARM, HOT, 2 * share - 1) if share > 0.5 else (COLD, WARM, math.sqrt(2 * share))
    )
    return "#" + "".join(f"{round(a + t * (b - a)):02x}" for a, b in zip(start, end, strict=True))


def _text(text: str, limit: int) -> str:
    """The inside of a DOT string, in which Graphviz finds no escape and no entity."""
    return printable(text, limit).replace("&", "&amp;").replace("\\", "\\\\").replace('"', '\\"')


def _tooltip(text: str) -> str:
    """Graphviz reads a tooltip's backslashes twice over."""
    return _text(text, MAX_TOOLTIP).replace("\\\\", "\\\\\\\\")


def _attributes(**values: object) -> str:
    return "[" + " ".join(f'{key}="{value}"' for key, value in values.items()) + "]"


class Drawing:
    """The edges of a model or solution that fit in one picture: the most blamed first."""

    def __init__(self, subject: Model | Findings, max_arrows: float = MAX_ARROWS) -> None:
        self.model = subject if isinstance(subject, Model) else subject.model
        self.heat = {} if isinstance(subject, Model) else subject.heat
        self.blame = {} if isinstance(subject, Model) else subject.culprits
        edges = self.model.edges
        self.edges: Sequence[Edge] = list(edges.values())
        self.variables = list(self.model.variables)
        size = sum(len(edge.scope) for edge in self.edges)
        self.whole = max(size, len(self.variables)) <= max_arrows
        if not self.whole:
            self.edges = list(self._most_telling(max_arrows / 4))
            self.variables = list(dict.fromkeys(v for edge in self.edges for v in edge.scope))

    def _most_telling(self, room: float) -> Iterator[Edge]:
        """The worst few edges, and then the others on their targets."""
        edges, worst = self.model.edges, list(self.heat)[:N_NAMED]
        near = {v for name in worst for v in edges[name].target}
        beside = [name for name, edge in edges.items() if not near.isdisjoint(edge.scope)]
        beside.sort(key=lambda name: -self.heat.get(name, 0))
        for name in dict.fromkeys(worst + beside) or edges:
            room -= len(edges[name].scope)
            if room < 0:
                return
            yield edges[name]

    def source(self, links: Mapping[str, str] | None = None) -> str:
        """The DOT text. `links` gives some edges an address to lead to."""
        few = len(self.edges) <= MAX_NAMED
        named = self.model.edges if few else list(self.heat)[:N_NAMED]
        nodes = {name: f"v{i}" for i, name in enumerate(self.variables)}
        font = {"fontname": "Helvetica,Arial,sans-serif", "fontcolor": "#1c2430"}
        box = {"shape": "box", "style": "rounded,filled", "height": 0.3, "margin": "0.1,0.03"}
        lines = [
            'digraph "" {',
            "graph " + _attributes(rankdir="LR" if few or not self.whole else "TB", **LAYOUT),
            "node " + _attributes(**font, **box, fontsize=13, fillcolor="#eef2f7", color="#566273"),
            "edge " + _attributes(arrowsize=0.6),
        ]
        for name, node in nodes.items():
            states = f"{name}: {', '.join(self.model.variables[name][:MAX_TOOLTIP])}"
            label = _text(name, MAX_LABEL)
            lines.append(f"{node} {_attributes(label=label, tooltip=_tooltip(states))}")
        for i, edge in enumerate(self.edges):
            link = {"href": links[edge.name]} if links and edge.name in links else {}
            lines += self._edge(edge, f"e{i}", nodes, edge.name in named, link)
        return "\n".join([*lines, "}\n"])

    def _edge(
        self, edge: Edge, node: str, nodes: Mapping[str, str], named: bool, link: Mapping[str, str]
    ) -> Iterator[str]:
        """Lines from the sources meet in a tag or a dot, and arrows go on to the targets."""
        share = self.heat.get(edge.name, 0.0)
        about = f"{edge.name}: {signature(edge.target, edge.given)}"
        about += f", α = {edge.alpha:g}, β = {edge.beta:g}"
        label = _text(edge.name, MAX_LABEL)
        if edge.name in self.blame:
            about += f", blame {number(self.blame[edge.name])} nats"
            label += f"\\n{number(self.blame[edge.name], 3)}"
        common = {"color": colour(share), "tooltip": _tooltip(about), **link}
        line = {**common, "penwidth": f"{1 + 1.6 * share:.2f}"}
        line["style"] = "dashed" if edge.beta == 0 else "solid"
        if not named and len(edge.given) == len(edge.target) == 1:
            yield f"{nodes[edge.given[0]]} -> {nodes[edge.target[0]]} {_attributes(**line)}"
            return
        shape: dict[str, object] = {"shape": "point", "width": 0.08, "fillcolor": colour(share)}
        if named:
            shape = {"label": label, "fontsize": 11, "height": 0.2, "style": "filled"}
            shape["fillcolor"] = colour(share) + ("" if share > 0.75 else "55" if share else "00")
            shape["fontcolor"] = "white" if share > 0.75 else "#1c2430"
            shape["peripheries"] = 2 if edge.beta == math.inf else 1
        yield f"{node} {_attributes(**shape, **common)}"
        for name in edge.given:
            yield f"{nodes[name]} -> {node} {_attributes(**line, arrowhead='none')}"
        for name in edge.target:
            yield f"{node} -> {nodes[name]} {_attributes(**line)}"


def graph(subject: Model | Solution, *, whole: bool = False) -> Any:
    """The hypergraph as a `graphviz.Source`; for a solution, coloured by blame.

    Of a large model it shows the most blamed edges and their neighbours, unless `whole`.
    """
    shown = subject if isinstance(subject, Model) else Findings(subject)
    drawing = Drawing(shown, math.inf if whole else MAX_ARROWS)
    return require("graphviz", "plot").Source(drawing.source())


def lay_out(source: str, seconds: float) -> str:
    """The SVG element for DOT text. Raises `OSError`, with the reason, if there is none."""
    import subprocess

    try:
        done = subprocess.run(
            ["dot", "-Tsvg"],
            input=source.encode(),
            capture_output=True,
            timeout=seconds,
            check=True,
        )
    except FileNotFoundError:
        raise OSError("Graphviz's dot program is not installed") from None
    except subprocess.TimeoutExpired:
        raise OSError(f"Graphviz did not lay it out in {seconds:g} seconds") from None
    except subprocess.CalledProcessError as error:
        raise OSError(f"Graphviz failed: {error.stderr.decode(errors='replace')}") from None
    svg = done.stdout.decode(errors="replace")
    svg = re.sub(r"<title>[^<]*</title>|<!--.*?-->", "", svg[svg.find("<svg") :])  # our node ids
    return re.sub(
        r'^<svg width="(\d+)pt"',
        lambda match: f'{match[0]} style="min-width:{MIN_SCALE * int(match[1]):.0f}pt"',
        svg,
    )
