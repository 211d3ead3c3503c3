"""The record of an exact answer's work, in the network's own names."""

from typing import Any, NamedTuple

MOST_VALUES = 32  # a larger factor is recorded without its numbers


class EliminationStep(NamedTuple):
    operation: str  # "sum", "max", "observe", or "product" for the last step
    variable: str | None  # the one that it removes
    factors: list[str]  # what it multiplies
    result: str
    scope: dict[str, list[str]]  # the result's variables, with their states
    entries: int  # of the product, before the variable is removed
    values: list[float] | None  # the last variable fastest


class Cost(NamedTuple):
    """As a textbook counts: each entry of a product of k factors takes k - 1 multiplications."""

    multiplications: int
    largest_product: int


class Elimination(NamedTuple):
    goal: str
    pruned: list[str]  # above no target and no finding, so that their tables sum to 1
    forced: list[str]  # set by do() or decided, so that their tables do not count
    factors: list[str]
    order: list[str]
    steps: list[EliminationStep]
    then: str | None  # "downward pass", "traceback" or "add up"
    cost: Cost
    automatic_cost: Cost | None  # with an order set by hand: the cost without it
    enumeration_log10: tuple[float, float]  # the digits of its two costs, which may be vast


class Workings(NamedTuple):
    """Every elimination that ran for one answer."""

    method: str
    eliminations: list[Elimination]

    def to_dict(self) -> dict[str, Any]:
        return {"eliminations": [_as_dict(elimination) for elimination in self.eliminations]}


def _as_dict(elimination: Elimination) -> dict[str, Any]:
    automatic = elimination.automatic_cost
    return elimination._asdict() | {
        "steps": [step._asdict() for step in elimination.steps],
        "cost": elimination.cost._asdict(),
        "automatic_cost": automatic and automatic._asdict(),
        "enumeration_log10": dict(zip(Cost._fields, elimination.enumeration_log10)),
    }
