"""Exact inference. Nothing outside this package imports past this module.

`total`, `marginals`, `best`, `gradients` and `draw` take any product of factors. Each simplifies
it, plans a tree of pairwise contractions, and cuts that into slices if it does not fit in memory.
A `Solver` makes those products for a network and some evidence, and a `Batch` for many cases.
A `Chain` takes vectors through the same product again and again. Semirings and plans stay inside.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from bnq.exact.answering import answer_exactly, table_rows
from bnq.exact.conflict import impossible
from bnq.exact.inference import (
    best,
    draw,
    elimination_order,
    gradients,
    marginals,
    maxima,
    rough_seconds,
    total,
)
from bnq.exact.kernel.contraction import Posteriors
from bnq.exact.kernel.semirings import Scaled
from bnq.exact.problem import FactorProduct, product_of
from bnq.exact.solver import Solver

if TYPE_CHECKING:
    from bnq.exact.batch.answers import Batch
    from bnq.exact.chain import Chain
    from bnq.exact.enumeration import Enumeration

__all__ = [
    "Batch",
    "Chain",
    "Enumeration",
    "FactorProduct",
    "Posteriors",
    "Scaled",
    "Solver",
    "answer_exactly",
    "best",
    "draw",
    "elimination_order",
    "gradients",
    "impossible",
    "marginals",
    "maxima",
    "product_of",
    "rough_seconds",
    "table_rows",
    "total",
]
_LOADED_ON_USE = {
    "Batch": "batch.answers",
    "Chain": "chain",
    "Enumeration": "enumeration",
}


def __getattr__(name: str) -> Any:
    if name not in _LOADED_ON_USE:
        raise AttributeError(name)
    return getattr(import_module(f"bnq.exact.{_LOADED_ON_USE[name]}"), name)
