"""Networks that trouble samplers, and a check of an estimate against the exact answer."""

import numpy as np

from bnq import Network, NoisyMax, Variable

NO_YES = ("no", "yes")


def binary(name, chances, parents=()):
    """A variable with the chance of "yes" for each state of its parents."""
    chances = np.array(chances, float)
    return Variable(name, NO_YES, tuple(parents), np.stack([1 - chances, chances], -1))


def rare_cause(prior, tests):
    """A cause, and tests that each make it ten times as likely. Also the evidence: all positive."""
    signs = [binary(f"T{i}", [0.09, 0.9], ["Cause"]) for i in range(tests)]
    return Network([binary("Cause", prior), *signs]), {sign.name: "yes" for sign in signs}


def copies(length):
    """Each variable is a copy of the one before, and the last is seen through noise."""
    chain = [binary(f"X{i}", [0, 1], [f"X{i - 1}"]) for i in range(1, length)]
    return Network([binary("X0", 0.5), *chain, binary("Seen", [0.3, 0.6], [f"X{length - 1}"])])


def many_causes(count, prior=0.01):
    causes = [binary(f"C{i}", prior) for i in range(count)]
    effects = tuple(np.array([[1, 0], [0.3, 0.7]]) for _ in causes)
    noisy = NoisyMax(0, effects, np.array([0.99, 0.01]))
    effect = Variable("Effect", NO_YES, tuple(c.name for c in causes), noisy_max=noisy)
    return Network([*causes, effect])


def cells(answer):
    """Each probability of an answer, with its standard error."""
    found = answer.to_dict()
    if answer.kind == "probability":
        return [(found["p"], found.get("stderr"))]
    if answer.kind == "table":
        return [(row["p"], row.get("stderr")) for row in found["rows"]]
    return [
        (p, None if answer.exact else found["stderr"][name][state])
        for name, posterior in found["marginals"].items()
        for state, p in posterior.items()
    ]


def assert_close(estimate, exact, errors=5):
    for (p, stderr), (truth, _) in zip(cells(estimate), cells(exact), strict=True):
        if truth is None or truth == 0:
            assert p == truth
        else:
            assert abs(p - truth) <= errors * stderr + 1e-12
