"""A source's cells as the states of a network's variables."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from bnq.data.coding import StateCoder, distinct
from bnq.data.features import target_formulas
from bnq.data.files.frames import is_index
from bnq.data.number_cells import NumberCoder, takes_numbers
from bnq.data.opening import open_source
from bnq.data.source import CellError, TableSource
from bnq.errors import FileError, QueryError, counted, listing, note
from bnq.model.factors import Floats, Integers
from bnq.model.graph import ancestors, children_of
from bnq.model.network import Network
from bnq.model.state_sets import SetRows, StateSet
from bnq.query.gaps import companions_of

WEIGHT_COLUMNS = ("_log_weight", "_weight", "numcases")  # the last is Netica's
SEQUENCE, STEP = "_sequence", "_step"  # the columns that place a row in time


def is_bookkeeping(title: str) -> bool:
    """Whether a column is about its row and no variable: a weight, name, step or index."""
    return title.strip().casefold() in (*WEIGHT_COLUMNS, "idnum", SEQUENCE, STEP) or is_index(title)


class UnknownCells:
    """What to do with a cell that is no state: raise an "error", or tally it as "missing"."""

    def __init__(self, policy: str) -> None:
        if policy not in ("error", "missing"):
            raise QueryError(f"An unknown cell is an 'error' or 'missing', not {policy!r}.")
        self.are_missing = policy == "missing"
        self._tallies: list[tuple[str, int, str]] = []  # blocks may be read on several threads

    def add(self, column: str, count: int, example: str) -> None:
        self._tallies.append((column, count, example))

    def report(self) -> None:
        """Give one note about all the cells that were taken as missing."""
        counts, examples = Counter[str](), dict[str, str]()
        for column, count, example in sorted(self._tallies):
            counts[column] += count
            examples[column] = min(example, examples.get(column, example))
        if tallies := [
            f"{count:,} in {name} (such as {examples[name][:40]!r})"
            for name, count in counts.most_common()
        ]:
            note(f"Took {counted(counts.total(), 'unknown cell')} as no value: {listing(tallies)}.")


class ColumnMap:
    """Which column holds which variable. `nodes` and `positions` pair them, in the file's order.

    After those, `nodes` has each variable that says whether a column's cell is empty, unless it has
    a column itself. The gaps of a feature that is among the `asked` nodes are no findings.
    """

    def __init__(
        self,
        network: Network,
        source: TableSource,
        unknown: UnknownCells,
        keeps_numbers: bool = False,
        asked: Collection[int] = (),
    ) -> None:
        self._unknown = unknown
        self._network, self._titles = network, source.schema.names
        variables = network.nodes.names
        position_of: dict[int, int] = {}
        # A classifier works these out from the features, and a sample's would give the target away.
        worked_out = target_formulas(network)
        for position, title in enumerate(self._titles):
            node = None if title in worked_out else variables.find(title)
            if node is not None and position_of.setdefault(node, position) != position:
                raise FileError(
                    f"{source.name}: The columns {self._titles[position_of[node]]!r} and {title!r} "
                    f"both stand for {network.variables[node].name}. Rename or remove one."
                )
        if not position_of:
            raise FileError(
                f"{source.name}: No column is named after a variable. The columns are "
                f"{listing([repr(title[:40]) for title in self._titles], 6) or 'missing'}, and the "
                f"variables are {listing(variables.names, 6)}. Name them alike in a header."
            )
        self.nodes, self.positions = list(position_of), list(position_of.values())
        self._gaps = {
            companion: feature
            for names in companions_of(network).items()
            for feature, companion in [map(network.nodes.number, names)]
            if feature in position_of and feature not in asked and companion not in position_of
        }
        self.nodes += self._gaps
        taken = set(self.positions)
        self.others = [
            title for position, title in enumerate(self._titles) if position not in taken
        ]
        self.unused = [
            title or "(unnamed)"
            for title in self.others
            if not is_bookkeeping(title) and title not in worked_out
        ]
        self.numeric = [
            node for node in position_of if keeps_numbers and takes_numbers(network.variables[node])
        ]
        self._coders = [
            (NumberCoder if node in self.numeric else StateCoder)(
                network.variables[node], source.schema.field(position)
            )
            for node, position in position_of.items()
        ]
        self._dtype = np.min_scalar_type(max(coder.unknown for coder in self._coders))

    def findings(self, batch: pa.RecordBatch) -> tuple[Integers, SetRows, dict[int, Floats]]:
        """A batch's codes, its sets of states, and its numbers by node.

        The codes have a row for each of `nodes` and a column for each case. A cell that holds a set
        is coded as no value.
        """
        numbers: dict[int, Floats] = {}
        sets: dict[StateSet, Integers] = {}
        cells = np.empty((len(self.nodes), batch.num_rows), self._dtype)
        errors = []
        for codes, coder, node, position in zip(cells, self._coders, self.nodes, self.positions):
            column, title = batch.column(position), self._titles[position]
            if isinstance(coder, NumberCoder):
                has_unknown, numbers[node] = coder.code_and_numbers(column, title, codes)
            else:
                has_unknown = coder.code(column, title, codes)
            if has_unknown:
                row, is_unknown = int(codes.argmax()), codes == coder.unknown
                text = str(distinct(column[row : row + 1], title).at(0))
                if self._unknown.are_missing:
                    self._unknown.add(title, int(is_unknown.sum()), text)
                    codes -= is_unknown
                else:
                    errors.append((row, position, coder.complaint(text)))
            sets |= {StateSet(node, s): rows for s, rows in coder.sets_in(column, title).items()}
        if errors:
            row, position, complaint = min(errors)
            raise CellError(row, self._titles[position], complaint)
        for codes, feature in zip(cells[len(self.positions) :], self._gaps.values()):
            size = len(self._network.variables[feature].states)
            codes[:] = cells[self.nodes.index(feature)] == size
            for rows in [rows for key, rows in sets.items() if key.node == feature]:
                codes[rows] = 0
        decided = {key: rows for key, rows in sets.items() if key.node in self._network.decisions}
        self._refuse(decided, "A decision cannot be a set of states.")
        return cells, sets, numbers

    def _refuse(self, sets: SetRows, cause: str) -> None:
        for (node, _), rows in sets.items():
            title = self._titles[self.positions[self.nodes.index(node)]]
            raise CellError(int(rows.argmax()), title, f"{cause} Write one state, or NA.")


def open_cases(
    cases: Any, network: Network, encoding: str | None, is_live: bool = False
) -> TableSource:
    """The cases as a source, whose header is the row that names the network's variables."""
    return open_source(
        cases, lambda title: network.nodes.find(title) is not None, encoding, is_live
    )


class Decisions:
    """Checks and corrects the cases of a network with decisions.

    A decision has no probabilities, so a row that observes or asks for anything below one must say
    how it was made, unless it is `given` for all rows.
    """

    def __init__(
        self,
        network: Network,
        columns: Sequence[int],
        asked: Collection[int],
        given: Collection[int],
    ) -> None:
        self._network, self._position_of = (
            network,
            {node: position for position, node in enumerate(columns)},
        )
        self._asked = asked
        children = children_of(network.graph.parents) if network.decisions else []
        self._below = {
            node: ancestors(children, [node]) for node in network.decisions if node not in given
        }

    def log_correction(self, cells: Integers, sets: SetRows) -> Any:
        """What undoes the uniform tables that stand in for the decisions made in each row."""
        sizes, correction = self._network.graph.sizes, 0.0

        def is_given(node: int) -> Any:
            if node in self._position_of:
                return cells[self._position_of[node]] < sizes[node]
            return np.zeros(cells.shape[1], bool)

        for node, below in self._below.items():
            in_set = [rows for key, rows in sets.items() if key.node in below]
            is_needed = np.any(
                [is_given(other) | (other in self._asked) for other in below] + in_set, 0
            )
            lacking = np.flatnonzero(is_needed & ~is_given(node))
            if len(lacking):
                name = self._network.variables[node].name
                message = f"This case depends on the decision {name}. Give it in a column {name}."
                raise CellError(lacking[0], "", message)
            correction = correction + is_given(node) * np.log(sizes[node])
        return correction


def distinct_rows(cells: Integers) -> tuple[Integers, Integers]:
    """The distinct cases among the cells, and which of them each case is."""
    rows = np.ascontiguousarray(cells.T)
    width = rows.shape[1] * rows.itemsize
    keys = pa.Array.from_buffers(pa.binary(width), len(rows), [None, pa.py_buffer(rows)])
    coded = keys.dictionary_encode()
    picks = coded.indices.to_numpy()
    if len(coded.dictionary) == len(rows):
        return cells, picks
    kept = np.frombuffer(
        coded.dictionary.buffers()[1], rows.dtype, len(coded.dictionary) * len(cells)
    )
    return np.ascontiguousarray(kept.reshape(-1, len(cells)).T), picks
