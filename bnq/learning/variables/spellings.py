"""Which of a column's spellings are one state.

`Yes` once among many `yes` is a slip. But `AA`, `Aa` and `aa` are three genotypes, and `1.1` and
`1.10` are two versions. Only how common each spelling is can tell these cases apart.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from bnq.model.names import readings

_RARE = 30  # a stray spelling is at least so many times rarer than the usual one
_GENOTYPE = re.compile(r"(?:([a-z])/?\1)+")  # in which a capital is another allele, however rare
_VERSION = re.compile(r"[0-9]+\.(?:0|[1-9][0-9]*)")


class Spellings(NamedTuple):
    states: dict[str, str]  # for each spelling
    kept_apart: list[list[str]]  # groups that differ only in letter case or in zeros

    def merged(self) -> dict[str, str]:
        return {text: state for text, state in sorted(self.states.items()) if text != state}


def spellings_of(counts: Mapping[str, int]) -> Spellings:
    """The state for each spelling, from the number of cases that have it."""
    alike: defaultdict[str | float, Counter[str]] = defaultdict(Counter)
    for text, count in sorted(counts.items()):
        numbers = readings(text)
        is_fraction = len(numbers) == 1 and numbers[0] % 1 > 0
        alike[numbers[0] if is_fraction else text.casefold()][text] = count
    states, kept_apart = {text: text for text in counts}, []
    for key, group in alike.items():
        (usual, most), *others = group.most_common()
        are_stray = all(_RARE * count <= most or count == 1 < most - 1 for _, count in others)
        if are_stray and not _GENOTYPE.fullmatch(str(key)):
            states |= dict.fromkeys(group, usual)
        elif others:
            kept_apart.append(list(group))
    return Spellings(states, kept_apart)


def are_versions(counts: Mapping[str, int]) -> bool:
    """Whether these are labels such as 1.1, 1.2 and 1.10, which as numbers would be confused."""
    return all(map(_VERSION.fullmatch, counts)) and bool(spellings_of(counts).kept_apart)
