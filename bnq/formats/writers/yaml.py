"""bnq's YAML, laid out as a person would write it."""

import binascii
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import product

import numpy as np

from bnq.formats.writers.common import require_direction, row_texts
from bnq.model.distributions.formula import Formula
from bnq.model.distributions.gate import Gate
from bnq.model.distributions.noisy_max import NoisyMax
from bnq.model.distributions.rule import Rule
from bnq.model.factors import Floats
from bnq.model.network import Network
from bnq.model.provenance.fitted import FitStatistics, Provenance
from bnq.model.scales import Scale
from bnq.model.variables import Utility, Variable
from bnq.temporal.network import TemporalNetwork, template_of
from bnq.text import quote, quote_variable

# What some version of YAML would load as a Boolean, null, number or date, or as a merge.
_RETYPED = re.compile(
    r"(?i:yes|no|true|false|on|off|null|[-+]?\.(?:inf|nan))|~|=|<<|[-+.]?[0-9][-+.:_0-9eE]*"
    r"|[-+]?0[xob][0-9a-fA-F_]+|[0-9]{4}-[0-9]+-[0-9]+[ Tt].*|\.[0-9_]+"
)
_PLAIN = re.compile(r"[\w(<][^:#]*(?<! )")
LONGEST_KEY = 1000  # YAML wants a longer key marked with "?"


def write(network: Network) -> Iterator[str]:
    require_direction(network, "YAML")
    yield from _heading(network)
    sections: dict[str, list[Variable] | tuple[Utility, ...]] = {
        "decisions": [variable for variable in network.variables if variable.is_decision],
        "variables": [variable for variable in network.variables if not variable.is_decision],
        "utilities": network.utilities,
    }
    for section, parts in sections.items():
        if parts:
            yield f"{section}:"
        for part in parts:
            yield key_text("  ", part.name)
            yield from write_part(network, part)
    if network.fitted:
        yield from _provenance(network.fitted)


def write_part(network: Network, part: Variable | Utility) -> Iterator[str]:
    """The lines of a part's definition, below its name."""
    return _definition(template_of(network), part)


def write_details(network: Network) -> Iterator[str]:
    """All the lines that are about the network as a whole."""
    yield from _heading(network)
    if network.fitted:
        yield from _provenance(network.fitted)


def scalar_text(text: str, in_flow: bool) -> str:
    """The text, in quotes if it needs them. `in_flow`, between brackets, more texts do."""
    return _element(text) if in_flow else _scalar(text)


def number_texts(numbers: Sequence[float]) -> list[str]:
    """Each number in the fewest digits that read back exactly."""
    return _number_list(numbers)[1:-1].split(", ")


def _heading(network: Network) -> Iterator[str]:
    for key, text in (("name", network.name), ("description", network.description)):
        if text:
            yield f"{key}: {_scalar(text)}"
    if network.ordered_by_arrows:
        yield "order: arrows"
    if isinstance(network, TemporalNetwork) and network.steps:
        yield f"steps: {network.steps}"


def _provenance(provenance: Provenance) -> Iterator[str]:
    yield "fitted:"
    for key, value in provenance._asdict().items():
        if value in ("", (), None):
            continue
        if key in ("options", "gaps"):
            yield f"  {key}:"
            yield from (f"{key_text('    ', name)} {_scalar(text)}" for name, text in value)
        elif key.endswith("_arrows"):
            yield f"  {key}:"
            for child in dict.fromkeys(child for _, child in value):
                parents = [parent for parent, other in value if other == child]
                yield f"{key_text('    ', child)} {_list(parents)}"
        elif isinstance(value, tuple):
            yield f"  {key}: {_list(value)}"
        elif isinstance(value, str):
            yield f"  {key}: {_scalar(value)}"
        else:
            yield f"  {key}: {_number_list([value])[1:-1]}"


def _statistics(statistics: FitStatistics) -> Iterator[str]:
    """A variable's key `fitted`. Nobody reads a matrix by eye, so that is packed in base 64."""
    yield "    fitted:"
    for key, array in statistics._asdict().items():
        if array.ndim == 2:
            number_type = "float16" if array.dtype == np.float16 else "float32"
            data = array.astype(np.dtype(number_type).newbyteorder("<")).tobytes()
            packed = binascii.b2a_base64(data, newline=False).decode()
            yield f"      {key}: {len(array)} rows {number_type} {packed}"
        elif array.size:
            yield f"      {key}: {_number_list(array)}"


def _definition(network: Network, part: Variable | Utility) -> Iterator[str]:
    for key in ("label", "description", "source"):
        if text := getattr(part.notes, key):
            yield f"    {key}: {_scalar(text)}"
    if part.notes.position:
        yield f"    position: {_number_list(part.notes.position)}"
    if isinstance(part, Variable):
        is_written = not (isinstance(part.distribution, Formula) and part.distribution.lists_values)
        yield from _states(part.states, part.scale or Scale(), is_written)
    yield from (f"    {key}: true" for key in ("static", "terminal") if getattr(part.timing, key))
    if part.timing.start:
        yield "    start:"
    for start in part.timing.start:
        text = "\n".join(_distribution_and_statistics(network, start)).replace("\n", "\n    ")
        yield ("      - " if part.timing.start[1:] else "        ") + text.lstrip()
    yield from _distribution_and_statistics(network, part)


def _distribution_and_statistics(network: Network, part: Variable | Utility) -> Iterator[str]:
    """The keys that a part's `start` has too."""
    yield from _parents_and_distribution(network, part)
    if part.notes.learnt.statistics:
        yield from _statistics(part.notes.learnt.statistics)


def _parents_and_distribution(network: Network, part: Variable | Utility) -> Iterator[str]:
    if part.parents:
        key = "knows" if isinstance(part, Variable) and part.is_decision else "parents"
        yield f"    {key}: {_list(part.parents)}"
    if isinstance(part, Variable) and part.notes.learnt.found_again:
        yield "    found_again:"
        for parent, shares in zip(part.parents, part.notes.learnt.found_again):
            if shares[0] >= 0:  # An arrow that was added by hand has none.
                yield f"{key_text('      ', parent)} {_number_list(shares)}"
    if isinstance(part, Variable) and part.notes.learnt.worth:
        yield f"    worth: {_number_list(part.notes.learnt.worth)}"
    distribution = part.distribution if isinstance(part, Variable) else part.rule
    if isinstance(distribution, Rule):
        yield from _rule(distribution, part.states if isinstance(part, Variable) else None)
        return
    terms = [_findings_about(network[parent]) for parent in part.parents]
    if isinstance(part, Utility):
        assert part.values is not None
        yield from _table("values", terms, _row_texts(part.values.reshape(-1, 1)))
    elif part.table is not None:
        yield from _table("p", terms, _probability_rows(part.table, part.states))
    elif isinstance(distribution, NoisyMax):
        yield from _noisy_max(distribution, part.states, terms)
    elif distribution is not None:  # a kind that has no key of its own
        table = distribution.as_table(list(map(len, terms)))
        yield from _table("p", terms, _probability_rows(table, part.states))


def _states(states: tuple[str, ...], scale: Scale, with_states: bool) -> Iterator[str]:
    if with_states:
        if states != scale.names():
            yield f"    states: {_list(states)}"
        for key, numbers in zip(("ranges", "values", "means"), scale[:3]):
            if numbers and scale.has_dates:
                dates = [_element(scale.spelt(n)) if np.isfinite(n) else str(n) for n in numbers]
                yield f"    {key}: [{', '.join(dates)}]"
            elif numbers:
                yield f"    {key}: {_number_list(numbers)}"
    if scale.is_whole:
        yield "    whole: true"
    if scale.unit:
        yield f"    unit: {_scalar(scale.unit)}"


def _rule(rule: Rule, states: tuple[str, ...] | None) -> Iterator[str]:
    if isinstance(rule, Formula):
        yield f"    formula: {_scalar(rule.text)}"
        if rule.drops_outside:
            yield "    outside: dropped"
        if rule.bounds:
            yield f"    bounds: {_number_list(rule.bounds)}"
    elif isinstance(rule, Gate):
        rows = np.array(rule.rows)
        yield "    p:" if states else "    values:"
        for label, row in zip(
            rule.labels, _probability_rows(rows, states) if states else _row_texts(rows)
        ):
            yield f"{key_text('      ', label.text)} {row}"


def _number_list(numbers: Sequence[float] | Floats) -> str:
    return f"[{_row_texts(np.array([numbers], float))[0]}]"


def _findings_about(parent: Variable) -> list[str]:
    name = quote_variable(parent.name)
    return [f"{name}={quote(state)}" for state in parent.states]


def _table(key: str, terms: list[list[str]], rows: list[str]) -> Iterator[str]:
    """The rows with their labels. A row that most cases share, three or more, becomes `else`."""
    if not terms:
        yield f"    {key}: {rows[0]}"
        return
    yield f"    {key}:"
    usual, count = Counter(rows).most_common(1)[0] if len(rows) >= 3 else ("", 0)
    has_else = count >= 3 and 2 * count > len(rows)
    for case, row in zip(product(*terms), rows):
        if not has_else or row != usual:
            yield f"{key_text('      ', ', '.join(case))} {row}"
    if has_else:
        yield f"      else: {usual}"


def _noisy_max(noisy: NoisyMax, states: tuple[str, ...], terms: list[list[str]]) -> Iterator[str]:
    absent = _scalar(states[noisy.absent])
    yield f"    absent: {absent}"
    yield "    noisy_max:"
    for causes, effect in zip(terms, noisy.effects):
        for cause, row in zip(causes, _probability_rows(effect, states)):
            if row != absent:
                yield f"{key_text('      ', cause)} {row}"
    yield f"      leak: {_probability_rows(noisy.leak, states)[0]}"


def _probability_rows(table: Floats, states: tuple[str, ...]) -> list[str]:
    """Each row as a list, or as the name of the state that it makes certain."""
    table = table.reshape(-1, len(states))
    rows = [f"[{row}]" for row in _row_texts(table)]
    if np.count_nonzero(table) <= table.size - len(states) + 1:
        certain = (table.max(axis=1) == 1) & (np.count_nonzero(table, axis=1) == 1)
        for row, state in zip(np.flatnonzero(certain).tolist(), table[certain].argmax(1).tolist()):
            rows[row] = _scalar(states[state])
    return rows


def _row_texts(table: Floats) -> list[str]:
    text = "\n".join(row_texts(table, ", ")) + "\n"
    text = text.replace(".0,", ",").replace(".0\n", "\n")
    if "e" in text:  # YAML 1.1 takes 1e-05 for text
        text = re.sub(r"(?<![.0-9])([0-9])e", r"\1.0e", text)
    return text.splitlines()


def key_text(indentation: str, text: str) -> str:
    """The text as a key with its colon, in quotes or marked as long if it needs that."""
    key = _scalar(text)
    if len(key.encode()) < LONGEST_KEY:
        return f"{indentation}{key}:"
    return f"{indentation}? {key}\n{indentation}:"


def _list(names: Iterable[str]) -> str:
    return f"[{', '.join([_element(name) for name in names])}]"


@lru_cache(1000)
def _element(name: str) -> str:
    return _quoted(name) if re.search(r'[][{},?"]', name) else _scalar(name)


def _scalar(text: str) -> str:
    plain = _PLAIN.fullmatch(text) and text.isprintable() and not _RETYPED.fullmatch(text)
    return text if plain else _quoted(text)


def _quoted(text: str) -> str:
    if '"' in text and text.isprintable():
        return "'" + text.replace("'", "''") + "'"
    text = text.replace("\\", "\\\\").replace('"', '\\"')
    if not text.isprintable():
        text = "".join([c if c.isprintable() else ascii(c)[1:-1] for c in text])
    return f'"{text}"'
