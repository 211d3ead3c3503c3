"""What differs in meaning between two networks, and what difference that makes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from bnq.api import time
from bnq.api.engine import Engine
from bnq.api.review.beliefs import Move, moves_between, one_step_each
from bnq.api.review.changes import Change, Changes, Remark, parameter_remarks
from bnq.api.review.inputs import NetworkOrPath, each_note_once, opened, target_for_cases
from bnq.api.review.spellings import respellings, respelt
from bnq.errors import BnqError, ImpossibleEvidenceError, QueryError, listing
from bnq.model.network import Network
from bnq.presenting import data_frame, presented
from bnq.query.answers import Marginals
from bnq.query.evidence import Given
from bnq.runtime.budget import Progress, make_budget

if TYPE_CHECKING:
    from bnq.api.review.rows import RowChanges
    from bnq.data.dataset import Dataset

_SIDES = ("old", "new")


class MovedBeliefs(NamedTuple):
    """The beliefs that differ between the networks, given some findings."""

    given: Sequence[str] = ()
    moves: Sequence[Move] = ()
    exact: bool = True
    left_out: str = ""  # why they could not be compared


@presented
class Diff(NamedTuple):
    """What differs in meaning between two networks. `bnq.diff` makes one."""

    same: bool
    added: list[str]  # variables and utilities
    removed: list[str]
    changed: list[Change]  # the largest changes come first
    remarks: list[Remark]  # on the parameters, and on the network as a whole
    rounding: float  # the largest difference of a probability that was put down to rounding
    beliefs: MovedBeliefs
    cases: RowChanges | None = None

    def to_pandas(self) -> Any:
        return data_frame(self)

    def to_dict(self) -> dict[str, Any]:
        record = self._asdict() | {
            "changed": [change.to_dict() for change in self.changed],
            "remarks": [remark._asdict() for remark in self.remarks],
            "beliefs": [move._asdict() for move in self.beliefs.moves],
            "given": list(self.beliefs.given),
            "exact": self.beliefs.exact,
        }
        del record["cases"]
        if self.beliefs.left_out:
            record["why_no_beliefs"] = self.beliefs.left_out
        return record | ({"cases": self.cases.to_dict()} if self.cases else {})


def diff(
    old: NetworkOrPath,
    new: NetworkOrPath,
    evidence: Given = None,
    *,
    cases: Any = None,
    target: str | None = None,
    steps: int | None = None,
    allow_absent: bool = False,
    unknown: str = "error",
    sheet: str | None = None,
    encoding: str | None = None,
    memory: int | str | None = None,
    timeout: float | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> Diff:
    """Compare the meaning of two networks, and then their beliefs given the `evidence`.

    With `cases`, it also finds the rows whose best answer for `target` changes. The options from
    `allow_absent` to `encoding` are as for `Engine.score`, and the rest as for `Engine`.
    """
    budget = make_budget(memory, timeout, jobs, scheduler, progress)
    old, new = time.comparable(opened(old, encoding, "diff"), opened(new, encoding, "diff"), steps)
    target = target_for_cases(new if new.fitted else old, cases is not None, target)
    old_names, new_names = respellings(old, new), respellings(new, old)
    old, new = respelt(old, old_names), respelt(new, new_names)
    result = _compare_parts(old, new)
    if pairs := [f"{spelling} as {name}" for spelling, name in (old_names | new_names).items()]:
        result.remarks.append(Remark("names", f"Read as the same names: {listing(pairs, 3)}."))
    engines = [Engine(time.with_an_end(network), **budget._asdict()) for network in (old, new)]
    with each_note_once():
        if evidence or not result.same:
            result = result._replace(beliefs=_moved_beliefs(engines, evidence, result.same))
        if target is not None:
            from bnq.data.dataset import as_dataset
            from bnq.data.opening import on_sheet

            data = as_dataset(on_sheet(cases, sheet), encoding, budget, [*old, *new])
            changes = _changed_rows(engines, data, target, evidence, allow_absent, unknown)
            result = result._replace(cases=changes)
    return result


def _changed_rows(
    engines: Sequence[Engine],
    data: Dataset,
    target: str,
    evidence: Given,
    allow_absent: bool,
    unknown: str,
) -> RowChanges:
    """Score the cases in both networks, and compare the answers."""
    from bnq.api.review.rows import Scored, row_changes

    scored = []
    for side, engine in zip(_SIDES, engines):
        try:
            stream = engine.score_stream(
                data, target, evidence, allow_absent=allow_absent, unknown=unknown
            )
            table = stream.to_table()
        except BnqError as error:
            error.cause = f"In the {side} network: {error.cause}"
            raise
        variable = engine.network.nodes.meant_by(target)
        assert variable is not None
        scored.append(Scored(variable, table, stream.is_exact))
    return row_changes(*scored)


def _compare_parts(old: Network, new: Network) -> Diff:
    """The differences between the networks themselves, as yet without beliefs or cases."""
    old_parts, new_parts = ({part.name: part for part in network.parts} for network in (old, new))
    added = [name for name in new_parts if name not in old_parts]
    removed = [name for name in old_parts if name not in new_parts]
    changes = Changes(old, new)
    changed = [
        change
        for name, part in new_parts.items()
        if name in old_parts and (change := changes.of_part(old_parts[name], part))
    ]
    # A change that no probability measures, such as that of a formula, comes first.
    changed.sort(key=lambda change: (change.largest is not None, -(change.largest or 0)))
    of_whole = list(changes.of_whole())
    of_parameters, have_parameters_changed = parameter_remarks(old, new)
    same = not (added or removed or changed or of_whole or have_parameters_changed)
    remarks = of_whole + of_parameters
    return Diff(same, added, removed, changed, remarks, changes.rounding, MovedBeliefs())


def _moved_beliefs(engines: Sequence[Engine], evidence: Given, is_same: bool) -> MovedBeliefs:
    """Findings that fit neither network are an error. If they fit just one, the result says so."""
    findings: list[str] = []
    failures: dict[str, BnqError] = {}
    for side, engine in zip(_SIDES, engines):
        try:
            findings = list(map(str, engine.findings(evidence))) if evidence else []
        except (QueryError, ImpossibleEvidenceError) as error:
            failures[side] = error
    if len(failures) == len(engines):
        raise failures["new"]
    if is_same:
        return MovedBeliefs(findings)
    answers: list[Marginals] = []
    if not failures:
        for side, engine in zip(_SIDES, engines):
            try:
                answer = engine.beliefs(evidence)
            except BnqError as error:
                failures[side] = error
                break
            assert isinstance(answer, Marginals)
            answers.append(answer)
    if failures:
        side, failure = failures.popitem()
        return MovedBeliefs(findings, left_out=f"In the {side} network: {failure.cause}")
    moves = moves_between(*answers)
    if not time.is_plain(engines[1].network):
        moves = one_step_each(moves)
    return MovedBeliefs(findings, moves, all(answer.exact for answer in answers))
