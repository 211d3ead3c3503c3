"""What Graphviz does for the page: it ranks boxes, and routes arrows round them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from threading import Lock

import numpy as np
from pygraphviz import AGraph

from bnq.model.factors import Floats
from bnq.render.pictures.cards import Arrow

INCH = 72
_LOCK = Lock()  # Graphviz keeps its state in global variables.

Routes = dict[int, Floats]  # by arrow: its start, and then three points for each Bézier curve


def graphviz_layout(
    program: str,
    sizes: Floats,
    arrows: Sequence[Arrow],
    settings: Mapping[str, object],
    centres: Floats | None = None,
) -> tuple[Floats, Routes]:
    """The program "dot" places the boxes, and "nop" leaves them at their `centres`."""
    with _LOCK:
        graph = AGraph(directed=True, strict=False)
        graph.graph_attr.update(settings)
        for box, (width, height) in enumerate(sizes / INCH):
            place = {} if centres is None else {"pos": f"{centres[box, 0]},{-centres[box, 1]}"}
            graph.add_node(
                box, shape="box", label="", fixedsize=True, width=width, height=height, **place
            )
        for number, (source, target, _, lag, _) in enumerate(arrows):
            graph.add_edge(source, target, number, arrowhead="none", constraint=not lag)
        graph.layout(program)
        places = [graph.get_node(box).attr["pos"] for box in range(len(sizes))]
        routes = {
            number: _points(route.split())
            for number, (source, target, *_) in enumerate(arrows)
            if (route := graph.get_edge(source, target, number).attr["pos"])
        }
        graph.close()
    return _points(places), routes


def _points(texts: Sequence[str]) -> Floats:
    """Graphviz's y runs upward, and the page's downward."""
    points: Floats = np.array([text.split(",")[-2:] for text in texts], float) * (1, -1)
    return points
