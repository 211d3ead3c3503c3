"""Diffusion lowers its bound and changes no assignment's value."""

import numpy as np
import pytest
from pytest import approx

from bnq.loops.diffusing import Diffusion
from bnq.loops.selecting import flat_scopes
from tests.loops.products import NODES, joined, random_product, summed_to, unflattened


@pytest.mark.parametrize("seed", range(10))
def test_the_product_stays_and_the_bound_falls(seed):
    sizes, scopes, tables = random_product(seed)
    tables = [table + (table == table.max()) for table in tables]
    flat, entries = flat_scopes(scopes, sizes, ()), joined(tables)
    places = np.flatnonzero(entries)
    logs, firsts = np.log(entries[places]), np.cumsum([0, *map(np.count_nonzero, tables)])
    before = np.maximum.reduceat(logs, firsts[:-1]).sum()
    diffusion = Diffusion(flat, places, firsts, logs)
    for number in range(6):
        diffusion.sweep(number % 2, 0.01 if number < 4 else 1.0)
    entries[places] = np.exp(logs)
    moved = unflattened(flat.starts[:-1], flat.nodes, sizes, entries)
    wanted = summed_to(range(NODES), sizes, scopes, tables)
    assert summed_to(range(NODES), sizes, *moved) == approx(wanted)
    assert np.maximum.reduceat(logs, firsts[:-1]).sum() < before
