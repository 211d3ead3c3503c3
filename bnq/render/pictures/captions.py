"""The words beside a picture's bars: each number's mean, and how far the beliefs can be trusted."""

from bnq.model.scales import Scale
from bnq.query.answers import Marginals, Summary
from bnq.render.results.answers import summary_lines
from bnq.render.results.prose import amount, provenance


def number_text(number: float, scale: Scale) -> str:
    """A number with its unit, or a date."""
    return scale.spelt(number) if scale.has_dates else f"{scale.spelt(number)} {scale.unit}".strip()


def moment_lines(answer: Marginals) -> dict[str, list[str]]:
    """The mean and the standard deviation of each number that the answer has them for."""
    summaries = {name: Summary(mean, sd, {}) for name, (mean, sd) in answer.moments.items()}
    return {
        name: mean_and_deviation(summary, answer.network[name].scale)
        for name, summary in {**summaries, **answer.summaries}.items()
    }


def mean_and_deviation(summary: Summary, scale: Scale | None) -> list[str]:
    """A line of text for the mean, and one for the standard deviation."""
    return list(summary_lines(summary._replace(quantiles={}), scale or Scale()))


def error_lines(answer: Marginals) -> list[str]:
    """What an estimate rests on, and how far off its bars may be. An exact answer has none."""
    if answer.exact:
        return []
    errors = [error for row in (answer.stderr or {}).values() for error in row.values()]
    points = amount(100 * max(errors, default=0), 2)
    return [
        provenance(answer),
        f"the largest standard error of a bar is {points} percentage points",
    ]
