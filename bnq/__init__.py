"""Fast, trustworthy answers from Bayesian networks."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from bnq.attachments import ATTACHED
from bnq.errors import (
    BnqError,
    BnqWarning,
    BudgetError,
    FileError,
    ImpossibleEvidenceError,
    QueryError,
    UnreliableError,
)

if TYPE_CHECKING:
    from bnq.analysis.d_separation import Separation
    from bnq.analysis.decisions.strategy import Strategy
    from bnq.analysis.explain.filtering import FilterSteps
    from bnq.analysis.ranking import Ranking
    from bnq.analysis.scoring.stream import ScoreStream
    from bnq.analysis.sensitivity.entries import Sensitivity
    from bnq.analysis.structure import Structure
    from bnq.analysis.why.reasons import Reasons
    from bnq.api.checking.expectations import Verdict
    from bnq.api.checking.files import check
    from bnq.api.engine import Engine
    from bnq.api.fitting import fit
    from bnq.api.learning import learn
    from bnq.api.review.diff import Diff, diff
    from bnq.api.review.report import Report, report
    from bnq.api.time import dsep, show
    from bnq.api.validating import validate
    from bnq.api.validation.measures import Validation
    from bnq.data.dataset import Dataset
    from bnq.formats import (
        Problem,
        dumps,
        examples,
        load,
        load_evidence,
        load_structure,
        loads,
        save,
    )
    from bnq.formats.bundled import Example
    from bnq.formats.documents.editing import from_dict
    from bnq.model.distributions import Distribution
    from bnq.model.distributions.noisy_max import NoisyMax
    from bnq.model.network import Network
    from bnq.model.scales import Scale
    from bnq.model.variables import Potential, Utility, Variable
    from bnq.query.answers import (
        Answer,
        Arithmetic,
        Assignments,
        Expectation,
        JointTable,
        Marginals,
        MeanTable,
        Probability,
        Quantile,
    )
    from bnq.query.notation import Term
    from bnq.render.pictures.drawing import draw
    from bnq.sampling.by_hand import HandSamples
    from bnq.sampling.stream import SampleStream
    from bnq.temporal.network import TemporalNetwork
    from bnq.temporal.tracking import TrackStream

__all__ = [
    "Answer",
    "Arithmetic",
    "Assignments",
    "BnqError",
    "BnqWarning",
    "BudgetError",
    "Dataset",
    "Diff",
    "Distribution",
    "Engine",
    "Example",
    "Expectation",
    "FileError",
    "FilterSteps",
    "HandSamples",
    "ImpossibleEvidenceError",
    "JointTable",
    "Marginals",
    "MeanTable",
    "Network",
    "NoisyMax",
    "Potential",
    "Probability",
    "Problem",
    "Quantile",
    "QueryError",
    "Ranking",
    "Reasons",
    "Report",
    "SampleStream",
    "Scale",
    "ScoreStream",
    "Sensitivity",
    "Separation",
    "Strategy",
    "Structure",
    "TemporalNetwork",
    "Term",
    "TrackStream",
    "UnreliableError",
    "Utility",
    "Validation",
    "Variable",
    "Verdict",
    "check",
    "diff",
    "draw",
    "dsep",
    "dumps",
    "examples",
    "fit",
    "from_dict",
    "learn",
    "load",
    "load_evidence",
    "load_structure",
    "loads",
    "report",
    "save",
    "show",
    "validate",
]

# Where each name lives. They load on first use, so that the command's help does not wait for NumPy.
_HOMES = {
    "analysis.d_separation": "Separation",
    "analysis.decisions.strategy": "Strategy",
    "analysis.explain.filtering": "FilterSteps",
    "analysis.ranking": "Ranking",
    "analysis.scoring.stream": "ScoreStream",
    "analysis.sensitivity.entries": "Sensitivity",
    "analysis.structure": "Structure",
    "analysis.why.reasons": "Reasons",
    "api.engine": "Engine",
    "api.fitting": "fit",
    "api.review.diff": "Diff diff",
    "api.review.report": "Report report",
    "api.time": "dsep show",
    "api.validating": "validate",
    "api.validation.measures": "Validation",
    "data.dataset": "Dataset",
    "api.checking.expectations": "Verdict",
    "api.checking.files": "check",
    "formats": "Problem dumps examples load load_evidence load_structure loads save",
    "formats.bundled": "Example",
    "formats.documents.editing": "from_dict",
    "api.learning": "learn",
    "model.distributions": "Distribution",
    "model.distributions.noisy_max": "NoisyMax",
    "model.network": "Network",
    "model.scales": "Scale",
    "model.variables": "Potential Utility Variable",
    "query.answers": (
        "Answer Arithmetic Assignments Expectation JointTable Marginals MeanTable Probability "
        "Quantile"
    ),
    "query.notation": "Term",
    "render.pictures.drawing": "draw",
    "sampling.by_hand": "HandSamples",
    "sampling.stream": "SampleStream",
    "temporal.network": "TemporalNetwork",
    "temporal.tracking": "TrackStream",
}

# A network's own methods can write, edit and show it, which is the work of higher layers. They
# reach those through these hooks, so that every import still goes one way.
ATTACHED.package = lambda: import_module("bnq")
ATTACHED.notebook = lambda: import_module("bnq.render.notebook")
ATTACHED.editing = lambda: import_module("bnq.formats.documents.editing")
ATTACHED.keeping = lambda: import_module("bnq.formats.documents.keeping")
ATTACHED.renaming = lambda: import_module("bnq.formats.documents.renaming")
ATTACHED.temporal = lambda: import_module("bnq.temporal.network")
ATTACHED.estimated_tables = lambda: import_module("bnq.numeric.tables")


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names.split():
            globals()[name] = getattr(import_module(f"bnq.{module}"), name)
            return globals()[name]
    raise AttributeError(f"module 'bnq' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
