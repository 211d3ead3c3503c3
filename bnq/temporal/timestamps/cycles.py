"""The hour and the weekday, as variables that a log's times fill in.

They are known at every step, also in a gap and in a forecast. So a number may follow any daily or
weekly course, and Kalman's filter stays exact.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bnq.model.factors import Floats, Integers
from bnq.temporal.timestamps.durations import DAY, Duration

_EARLY = 0.1  # of a step: a reading that is stamped 09:59:58 belongs to ten o'clock
_FEWEST_TURNS = 3  # of a cycle, for its course to be told from a trend


class Cycle(NamedTuple):
    """States that follow each other by the clock, and then start again."""

    states: tuple[str, ...]
    seconds: float  # that each state lasts
    state_at_epoch: int

    def states_at(self, times: Floats, every: Duration) -> Integers:
        times = times + _EARLY * min(every.length, self.seconds)
        return ((times // self.seconds + self.state_at_epoch) % len(self.states)).astype(np.uint8)

    def shows_in(self, times: Floats, every: Duration) -> bool:
        """Whether the steps are short enough, and the log is long enough, to learn its course."""
        period = self.seconds * len(self.states)
        return bool(
            every.unit and every.length <= period / 2 and np.ptp(times) >= _FEWEST_TURNS * period
        )


CYCLES = {
    "_hour": Cycle(tuple([f"h{hour:02}" for hour in range(24)]), 3600, 0),
    "_weekday": Cycle(("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"), DAY, 3),
}
