"""Writing the instructions that weigh a case by its findings, as in likelihood weighting.

A seen state is weighed by its probability. A seen number is never hit by chance, so its formula is
solved for one random term, and the weight follows by a change of variables.

The `Observer` is built up from `Writer`, by a class in each of these modules in turn:

| Module | Adds |
|---|---|
| `weights` | the instructions that change a weight, and the `Equation` that is being solved |
| `choosing` | the choice of the random term to solve for |
| `equations` | the solving itself, with a rule for each operation |
| `observer` | a method for each kind of finding |

They are helped by `atoms`, `conjugacy`, `inverses` and `like_terms`.
"""

from bnq.model.programs.observing.observer import Observer
from bnq.model.programs.observing.weights import UNSOLVED

__all__ = ["UNSOLVED", "Observer"]
