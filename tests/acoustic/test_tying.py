from itertools import product

import numpy as np
import pytest

from jaxnn.acoustic import Tree, grow_tree

PHONES = 6
EVERY = np.array(list(product(range(PHONES), range(PHONES), range(4), range(PHONES), range(3))))


def grown(max_units):
    """Phones 1 and 2 sound alike, and colour the first state of phone 3 when they precede it."""
    random = np.random.default_rng(0)
    contexts = EVERY[(EVERY[:, 0] != 2) | (EVERY[:, 3] != 3)].repeat(6, axis=0)  # 2-3 is unseen.
    sounds = 4 * random.normal(size=(PHONES, 4))
    sounds[2] = sounds[1] + 0.1
    coloured = (contexts[:, 0] == 1) & (contexts[:, 3] == 3) & (contexts[:, 4] == 0)
    rows = sounds[contexts[:, 3]] + random.normal(size=(len(contexts), 4)) + 5 * coloured[:, None]
    return grow_tree(contexts, rows, PHONES, max_units=max_units)


def test_the_first_split_is_the_context_that_matters():
    tree = grown(3 * PHONES + 1)
    units = tree.units(np.array([[left, 4, 0, 3, 0] for left in (0, 1, 3, 4, 5)]))
    assert tree.num_units == 3 * PHONES + 1
    assert units[1] != units[0] and len(set(units)) == 2 and (units == units[1]).sum() == 1


@pytest.mark.parametrize("max_units", [0, 60])
def test_every_context_gets_a_unit_of_its_own_phone(max_units):
    tree = grown(max_units) if max_units else Tree.monophones(PHONES)
    units = tree.units(EVERY)
    assert set(units) == set(range(tree.num_units))
    np.testing.assert_array_equal(
        np.searchsorted(tree.first_units, units, "right") - 1, EVERY[:, 3]
    )
    assert tree.first_units[1] == 3  # Silence never splits.


def test_blocks_cover_each_pair_once_with_its_own_units():
    tree, lefts, rights = grown(60), [0, 1, 2, 5], [1, 3, 4]
    for phone, place in product(range(PHONES), range(4)):
        blocks = tree.blocks(phone, place, *(sum(1 << p for p in side) for side in (lefts, rights)))
        for left, right in product(lefts, rights):
            found = [units for a, b, units in blocks if a >> left & 1 and b >> right & 1]
            contexts = np.array([[left, right, place, phone, state] for state in range(3)])
            assert found == [tuple(tree.units(contexts))]
