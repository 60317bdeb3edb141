"""The oracles against published values."""

import numpy as np
import pytest
from oracles import enumeration, kaufman


@pytest.mark.parametrize(
    ("side", "energy", "specific_heat"),
    [(4, -1.5656237876, 0.7832668259), (64, -1.4239383898, 2.1922113931),
     (256, -1.4166449542, 2.8797862552)],
)  # fmt: skip
def test_kaufman_at_the_critical_point(side, energy, specific_heat):
    assert kaufman.energy(side, side, kaufman.CRITICAL) == pytest.approx(energy, abs=1e-8)
    found = kaufman.specific_heat(side, side, kaufman.CRITICAL)
    assert found == pytest.approx(specific_heat, abs=1e-4)


@pytest.mark.parametrize("sides", [(3, 5), (4, 3), (2, 6)])
@pytest.mark.parametrize("beta", [0.2, kaufman.CRITICAL, 0.7])
def test_kaufman_agrees_with_enumeration(sides, beta):
    law = enumeration.ising(np.prod(sides), enumeration.torus(*sides), beta)
    assert kaufman.log_z(*sides, beta) == pytest.approx(law.log_z)


def test_enumeration_of_the_critical_4x4_torus():
    law = enumeration.ising(16, enumeration.torus(4, 4), kaufman.CRITICAL)
    assert law.mean(np.abs(law.states.mean(1))) == pytest.approx(0.843860445)


def test_chi_square_tells_a_small_bias_and_an_impossible_state():
    chances = np.array([0.5, 0.3, 0.2, 0])
    assert enumeration.chi_square(np.array([50100, 29900, 20000, 0]), chances)[2] > 0.1
    assert enumeration.chi_square(np.array([51000, 29000, 20000, 0]), chances)[2] < 1e-6
    assert enumeration.chi_square(np.array([50000, 30000, 19999, 1]), chances)[2] == 0
