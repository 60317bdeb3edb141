"""Critical points of infinite lattices."""

import math

import numpy as np

from gpusw.errors import ArgumentError
from gpusw.graphs.graph import Graph

# Ferrenberg, Xu and Landau, arXiv:1806.03558.
_SIMPLE_CUBIC_ISING_BETA = 0.221654626


def known_critical_coupling(graph: Graph, q: float) -> float | None:
    """The Potts coupling K = -ln(1 - p) at the lattice's transition, if it is known."""
    geometry = graph.geometry
    if geometry is None or (geometry.mask is not None and not geometry.mask.all()):
        return None
    axes = sum(side > 1 for side in geometry.sides)
    if geometry.kind == "hypercubic" and axes == 3 and q == 2:
        return 2 * _SIMPLE_CUBIC_ISING_BETA
    if axes != 2:
        return None
    if geometry.kind == "hypercubic":
        return math.log1p(math.sqrt(q))
    cubic = [1, 3, 0, -q] if geometry.kind == "triangular" else [1, 0, -3 * q, -q * q]
    # Both cubics in v = exp(K) - 1 have one positive root, and no other with so large a real part.
    return math.log1p(float(np.roots(cubic).real.max()))


def critical_coupling(graph: Graph, q: float) -> float:
    """As `known_critical_coupling`, with an error where it is not known."""
    coupling = known_critical_coupling(graph, q)
    if coupling is None:
        raise ArgumentError(
            f"no critical point is known for q = {q:g} on {graph}; give a number. It is known on "
            "whole square, triangular and honeycomb lattices, and for q = 2 on the simple cubic one"
        )
    return coupling
