"""Reading arithmetic on queries, such as `P(A=a | B=b) / P(A=a)`."""

from __future__ import annotations

from bnq.model.formulas.expression import RANDOM_TERMS, Expression
from bnq.model.network import Network
from bnq.query.evidence import vocabulary
from bnq.query.parser import Parser, Vocabulary
from bnq.query.reading import with_utilities

_HEADS = ("p", "pr", "e", "q", "mpe", "map")


def parse_arithmetic(network: Network, text: str) -> Expression:
    """A formula in which each query stands as a variable, whose name is the query's text."""
    return _ArithmeticParser(network, text).formula()


class _ArithmeticParser(Parser):
    """Reads a formula in which no variable may stand alone, but a query may stand as a call."""

    def __init__(self, network: Network, text: str) -> None:
        parameters = vocabulary(network).numbers
        super().__init__(text, Vocabulary(lambda _: None, _outside_a_query, numbers=parameters))
        self._network = network

    def call(self, typed: str, start: int) -> Expression:
        if typed.lower() in (*RANDOM_TERMS, "sum"):
            self.fail(f"Arithmetic on queries has no {typed}(). Put it inside a query.", start)
        if typed.lower() not in _HEADS:
            return super().call(typed, start)
        query_parser = Parser(self.text, vocabulary(self._network))
        query_parser.position = start
        query_parser.sentence(with_utilities(self._network))
        self.position = query_parser.position
        return Expression("variable", (), self.text[start : self.position], start)


def _outside_a_query(name: str) -> str:
    return f"{name!r} stands outside any query. Ask for a number, as in P(X=x) or E(X)."
