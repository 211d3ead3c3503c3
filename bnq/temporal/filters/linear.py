"""The steps of a log as linear maps of normal numbers, read off an exact run of their programs."""

from __future__ import annotations

from collections.abc import Sequence
from math import ceil, inf
from typing import NamedTuple

import numpy as np

from bnq.data.cells import distinct_rows
from bnq.model.factors import Floats, Integers
from bnq.model.formulas.expression import FormulaError
from bnq.model.laws.law import NORMAL
from bnq.model.programs.cases import BranchCases
from bnq.model.programs.forms import NotExactError, compact
from bnq.model.programs.instructions import Program
from bnq.temporal.filters.known import Known, Pattern
from bnq.temporal.filters.slices import NUMBER, Slice, SliceWriter
from bnq.temporal.template import lag_of

_AT_ONCE = 1 << 21  # entries of all the steps' matrices
_CASES_PER_STEP = 64  # discrete cases that an exact run may hold
_MOST_FORECAST_CASES = 1 << 14


class LinearSteps(NamedTuple):
    """Each step maps the state before it, and fresh standard normal numbers, to errors and a state.

    An *error* is a formula less the reading of it, and so is known to be 0. A matrix has a row for
    each error and then for each member of the state. Its first columns are for the state before.
    """

    matrices: list[Floats]
    choices: Integers  # the matrix of each step
    errors: Floats  # their constants, by step; a step that has fewer ends in zeros
    states: Floats  # the constants of the state, by step
    log_weights: Floats  # from the findings that no hidden number bears on, and from Jacobians


def linear_steps(
    time_slice: Slice, members: Sequence[str], known: Known, only_moments: bool
) -> LinearSteps:
    """If `only_moments` are wanted, a forecast may have inputs that are not normal."""
    count, size = len(known.phases), len(members)
    most_errors = sum(not line.is_carried for line in known.lines)
    steps = LinearSteps(
        matrices=[],
        choices=np.empty(count, np.intp),
        errors=np.zeros((count, most_errors)),
        states=np.zeros((count, size)),
        log_weights=np.empty(count),
    )
    for phase, pattern, rows in known.patterns(known.lines):
        program, culprit = _program(time_slice, members, phase, pattern)
        errors, width = len(program.outputs) - 2 * size, program.random_terms
        if errors > most_errors:
            steps = steps._replace(errors=np.pad(steps.errors, [(0, 0), (0, errors - most_errors)]))
            most_errors = errors
        values = known.values[[known.lines.index(line) for line in pattern]]
        entries = (errors + size + 1) * (width + 1)
        parts = min(ceil(len(rows) * entries / _AT_ONCE), len(rows))
        for part in np.array_split(rows, parts):
            try:
                cases = BranchCases(
                    program,
                    [*values[:, part], np.zeros(len(part))],
                    len(part) * _CASES_PER_STEP + _MOST_FORECAST_CASES,
                )
            except FormulaError:  # The particle filter will tell how likely that is, and where.
                raise NotExactError(culprit) from None
            if only_moments and known.is_ahead[part[0]] and not errors:
                constants, matrices = _with_same_moments(cases, size, width, culprit)
            else:
                constants, matrices = _as_matrices(cases, size, width, culprit)
            if not (np.isfinite(constants).all() and np.isfinite(matrices).all()):
                raise NotExactError(culprit)
            steps.errors[part, :errors], steps.states[part] = np.hsplit(constants, [errors])
            steps.log_weights[part] = np.nan_to_num(cases.log_evidence, nan=-inf, neginf=-inf)
            distinct, choices = matrices[:1], np.zeros(len(part), int)
            if (matrices != distinct).any():
                columns, choices = distinct_rows(matrices.reshape(len(part), -1).T)
                distinct = columns.T.reshape(-1, *matrices.shape[1:])
            steps.choices[part] = len(steps.matrices) + choices
            steps.matrices.extend(distinct)
    return steps


def _as_matrices(cases: BranchCases, size: int, width: int, culprit: str) -> tuple[Floats, Floats]:
    """Each step's constants and multiples of normal numbers. An impossible step has zeros.

    A step is one group of the `cases`. If all have the same multiples, there is only one matrix.
    """
    is_split = np.bincount(cases.groups).max(initial=0) > 1
    if is_split or any(form.trimmed().terms for form in cases.outputs):
        raise NotExactError(culprit)
    constants, matrices = _by_case(cases, size, width)
    if np.array_equal(cases.groups, np.arange(cases.group_count)):
        return constants, compact(matrices)
    by_group = np.zeros((cases.group_count, *matrices.shape[1:]))
    by_group[cases.groups] = matrices
    means = np.zeros(by_group.shape[:2])
    means[cases.groups] = constants
    return means, by_group


def _by_case(cases: BranchCases, size: int, width: int) -> tuple[Floats, Floats]:
    """Each case's constants and multiples of normal numbers, for the errors and the state."""
    forms = cases.outputs[:-size]
    constants = np.empty((len(cases.groups), len(forms)))
    normals = [compact(form.normals) for form in forms if form.normals is not None]
    matrices = np.zeros((max(map(len, normals), default=1), len(forms), width))
    for row, form in enumerate(forms):
        constants[:, row] = form.constant
        if form.normals is not None:
            matrices[:, row, : form.normals.shape[1]] = compact(form.normals)
    return constants, np.broadcast_to(matrices, (*constants.shape, width))


def _with_same_moments(
    cases: BranchCases, size: int, width: int, culprit: str
) -> tuple[Floats, Floats]:
    """Normal noise with the mean and the covariance of all that a step adds to the state.

    With no reading to come, the later means and variances depend on nothing else.
    """
    constants, matrices = _by_case(cases, size, width)
    slopes = np.zeros((cases.group_count, size, size))
    slopes[cases.groups] = matrices[..., :size]
    is_cut = any(form.trimmed().terms for form in cases.outputs[-size:])
    if is_cut or (slopes[cases.groups] != matrices[..., :size]).any():
        raise NotExactError(culprit)
    covariances = matrices[..., size:] @ matrices[..., size:].mT
    for number, source in cases.sources.items():
        multiples = np.zeros(constants.shape)
        for row, form in enumerate(cases.outputs[:-size]):
            multiples[:, row] = form.terms.get(number, 0)
        with np.errstate(all="ignore"):
            mean, variance = (np.reshape(moment, (-1, 1)) for moment in source.moments())
            constants += multiples * mean
            covariances += (multiples * variance)[:, :, None] * multiples[:, None]
    means = np.array([cases.totals(line) for line in constants.T]).T
    gaps, totals = constants - means[cases.groups], np.zeros(slopes.shape)
    covariances += gaps[:, :, None] * gaps[:, None]
    np.add.at(totals, cases.groups, cases.weights[:, None, None] * covariances)
    if not np.isfinite(totals).all():
        raise NotExactError(culprit)
    variances, axes = np.linalg.eigh(totals)
    return means, np.concatenate([slopes, axes * np.sqrt(variances.clip(0))[:, None]], 2)


class _LinearWriter(SliceWriter):
    """A finding on a normal number is kept as an output, for the filter to condition on."""

    def __init__(self, time_slice: Slice, phase: int) -> None:
        super().__init__(time_slice, phase)
        self.errors: list[int] = []
        self.culprit = ""  # the first variable that is drawn from anything but a normal term

    def emit(self, operation: str, *inputs: int, detail: object = None) -> int:
        is_normal = operation == "density" and isinstance(detail, tuple) and detail[0] is NORMAL
        if not (is_normal or operation == "equal"):
            if operation == "pick" or (operation == "draw" and detail is not NORMAL):
                self.culprit = self.culprit or self.owner
            return super().emit(operation, *inputs, detail=detail)
        guard, log_jacobian, seen, formula, *sd = inputs
        zero = self.number(0)
        if sd:
            formula = self.emit("draw", formula, *sd, detail=NORMAL)
        self.errors.append(self.apply("if", guard, self.minus(formula, seen), zero))
        self.weigh(self.apply("if", guard, log_jacobian, zero))
        return zero


def _program(
    time_slice: Slice, members: Sequence[str], phase: int, pattern: Pattern
) -> tuple[Program, str]:
    """One step's program, and the variable to blame if it is not linear and Gaussian.

    Its outputs are the errors, the state and the state before.
    """
    writer, carried = _LinearWriter(time_slice, phase), time_slice.carried(phase)
    zero, one = writer.number(0), writer.number(1)
    before = {name: writer.emit("draw", zero, one, detail=NORMAL) for name in members}
    findings = {}
    for position, (line, kind) in enumerate(pattern.items()):
        if not line.is_carried:
            findings[line.name] = kind, writer.input(position)
        elif kind == NUMBER or not time_slice.is_number(line.name):
            writer.give(line.name, kind, writer.input(position))
    for name in carried:
        base, lag = lag_of(name)
        if name in writer.states:
            continue
        if time_slice.is_number(name):
            writer.give(name, NUMBER, before[time_slice.origin(name)])
        elif lag <= phase:
            raise NotExactError(base)  # A hidden state links two steps.
    writer.observe(findings)
    # An earlier self stands for nothing until there has been such a step.
    state = [
        zero if name in time_slice.origins and name not in carried else writer.held(name)
        for name in members
    ]
    blamed = writer.culprit or next(iter([*members, *findings]), "")
    # Were an unused draw dropped, the later ones would shift into its column.
    return writer.program([*writer.errors, *state, *before.values()]), lag_of(blamed)[0]
