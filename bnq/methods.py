"""The table of methods. It holds no code of theirs, so that the command's help loads no NumPy."""

from typing import NamedTuple

DEFAULT_SAMPLES = 10_000


class Method(NamedTuple):
    """A way to answer a query or to draw samples, and what the rest of bnq must know of it."""

    name: str
    title: str
    sampler: str = ""  # the module under `sampling.methods` that draws its samples, if any does
    is_exact: bool = False  # in answer to a query
    is_forward: bool = False  # it draws each variable from its own table, and so needs arrows
    takes_findings: bool = True
    is_weighted: bool = False
    rejects: bool = False  # it keeps only some of its samples
    remedy: str = "Use {method:guided}, or exact."  # for when its samples cannot be trusted
    how: str = ""  # a sentence or two for an explanation


class Settings(NamedTuple):
    """What the user asked of a question about numbers. None leaves the choice to bnq.

    With `exact` True a simulation is refused, and with False one is used in any case.
    """

    exact: bool | None = None
    n: int | None = None
    seed: int | None = None
    precision: float | None = None


METHODS = {
    method.name: method
    for method in (
        Method("exact", "variable elimination", "posterior", is_exact=True),
        Method("enumeration", "enumeration", is_exact=True),
        Method("simulation", "simulation"),
        Method(
            "prior",
            "prior sampling",
            "rejection",
            is_forward=True,
            takes_findings=False,
            how="Each variable is drawn from its table, parents first.",
        ),
        Method(
            "rejection",
            "rejection sampling",
            "rejection",
            is_forward=True,
            rejects=True,
            how="Each variable is drawn from its table, parents first. A sample is kept only if it "
            "agrees with the evidence.",
        ),
        Method(
            "lw",
            "likelihood weighting",
            "likelihood_weighting",
            is_forward=True,
            is_weighted=True,
            how="Parents come first. A variable is drawn from its table unless it is observed; "
            "then its probability multiplies the weight.",
        ),
        Method(
            "gibbs",
            "Gibbs sampling",
            "gibbs.chains",
            remedy="Raise {memory}, or use exact.",
            how="Each variable above the evidence is redrawn given its Markov blanket, and tightly "
            "tied ones move together. The rest are then drawn from their tables.",
        ),
        Method(
            "guided",
            "guided importance sampling",
            "guided",
            is_weighted=True,
            remedy="Raise {memory} for a closer proposal, raise {n}, or try {method:gibbs}.",
            how="Variables above the evidence are drawn from a proposal q that already leans "
            "toward the evidence. The rest are drawn from their tables.",
        ),
    )
}
# The methods that can draw rows for `sample`.
ROW_METHODS = [name for name, method in METHODS.items() if method.sampler]
