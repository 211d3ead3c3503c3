"""One question for many rows of findings, and whether a network's rows will all be exact."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence

from bnq.exact import Solver
from bnq.model.formulas.expression import RANDOM_TERMS, FormulaError
from bnq.model.laws.law import NORMAL
from bnq.model.programs.cases import SPLITTING, BranchCases
from bnq.model.programs.forms import NotExactError
from bnq.model.programs.observing import Observer
from bnq.model.variables import Variable
from bnq.numeric.question import Question
from bnq.query.evidence import Evidence

_MOST_CASES = 1 << 12


class _GuardedObserver(Observer):
    """A finding on a variable in `guards` counts only where that register is 1."""

    guards: dict[str, int]

    def weigh(self, log_weight: int, subject: str = "") -> None:
        if self.owner in self.guards:
            log_weight = self.apply("if", self.guards[self.owner], log_weight, self.number(0))
        super().weigh(log_weight, subject)

    def weigh_number(self, name: str) -> None:
        if name in self.guards:
            self.weigh_number_where(name, self.guards[name])
        else:
            super().weigh_number(name)


class RowsQuestion(Question):
    """For rows that have findings on the same variables as `evidence`, but with other values.

    The program's inputs are the number or else the state of each `varying` node, and then for
    each `optional` one, which must have no children, whether the row has it at all.
    """

    observer_type = _GuardedObserver

    def __init__(
        self, solver: Solver, evidence: Evidence, varying: Sequence[int], optional: Collection[int]
    ) -> None:
        super().__init__(solver, evidence, eliminates=False)
        self._varying, self._optional = varying, optional

    def new_observer(self, to_simulate: bool) -> Observer:
        observer, variables = super().new_observer(to_simulate), self.network.variables
        assert isinstance(observer, _GuardedObserver)
        for position, node in enumerate(self._varying):
            register = observer.input(position)
            if node in self.evidence.numbers:
                observer.give_number(variables[node].name, register)
            else:
                observer.states[variables[node].name] = register
        observer.guards = {
            variables[node].name: observer.input(position)
            for position, node in enumerate(self._optional, len(self._varying))
        }
        return observer


def stays_exact(solver: Solver, evidence: Evidence, targets: Collection[int]) -> bool:
    """Whether any findings are likely to have exact answers, judged from the network alone.

    They are if the numbers that others depend on are linear Gaussian, and so are the leaves below
    them. A leaf with only discrete parents may have any distribution.
    """
    network, question = solver.network, Question(solver, evidence, eliminates=False)
    used = {parent for variable in network.variables for parent in variable.parents}
    used.update(network.variables[node].name for node in targets)
    try:
        observer, _ = question.weighed((), decides_at_random=True)
        registers = [observer.outcome(variable.name) for variable in network.variables]
        program = observer.program(registers)
        numbers = [
            register
            for register, variable in zip(registers, network.variables)
            if variable.gives_number
        ]
        BranchCases(observer.program(numbers), most_cases=_MOST_CASES)
    except (NotExactError, FormulaError):
        return False
    draws = Counter[str]()
    for operation, _, detail, owner in program.instructions:
        variable = network[owner] if owner else None
        has_numbers_above = not variable or any(
            network[parent].nature != "discrete" for parent in variable.parents
        )
        if operation == "draw" and detail is not NORMAL:
            if owner in used or has_numbers_above:
                return False
            draws[owner] += 1
        elif operation in SPLITTING and has_numbers_above:
            return False
    return all(count == 1 or _only_chooses(network[name]) for name, count in draws.items())


def _only_chooses(variable: Variable) -> bool:
    """Whether its formula chooses between random terms, and never combines two."""
    formula = variable.distribution and variable.distribution.formula
    return not formula or all(
        part.operation == "if" or part.operation in RANDOM_TERMS or not part.is_random
        for part in formula.walk()
    )
