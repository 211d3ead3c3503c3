from math import inf

import pytest

from bnq.exact.batch import completions as items
from bnq.exact.batch import row_plan as layout
from bnq.exact.batch import scheduling as rowmodel


@pytest.fixture(params=["chosen", "dense", "circuit", "sparse", "queries"])
def every_layout(request, monkeypatch):
    """Small networks would be one table. This makes them take the paths of large ones, too."""
    if request.param == "queries":
        monkeypatch.setattr(rowmodel, "_QUERY_SECONDS", -1)
    elif request.param != "chosen":
        monkeypatch.setattr(layout, "_LARGEST_TABLE", 8)
        monkeypatch.setattr(items, "_MOST_KINDS", 10)

        monkeypatch.setattr(rowmodel, "_CIRCUIT_ODDS", inf if request.param == "circuit" else 0)
        monkeypatch.setattr(rowmodel, "_BUILDING_STEP", -1)

        def forced(outline, order):
            sparse = outline.partly_observed if request.param == "sparse" else frozenset()
            return layout.RowPlan(outline, order, sparse)

        monkeypatch.setattr(layout, "_dense_or_sparse", forced)
    layout.plan_rows.cache_clear()
    yield
    layout.plan_rows.cache_clear()
