"""Exact samples from a chain of your own: the walk on a ladder of five rungs.

Run ``python examples/ladder_walk.py [PICTURE]``.
"""

import sys

import numpy as np

import gpusw
from gpusw import plots

BOTTOM, TOP = 1, 5


def step(rungs, u):
    """Down or up with equal chances. Two walkers who share ``u`` never pass each other."""
    return np.clip(rungs + np.where(u < 0.5, -1, 1), BOTTOM, TOP)


rungs = gpusw.monotone_cftp(step, BOTTOM, TOP, 20_000, rng=1)
shares = np.bincount(rungs)[BOTTOM:] / len(rungs)
print("share of the samples on each rung:", shares)

# The first sample again, from every rung, starting further back until all the walks end as one.
sweeps = 1
while np.ptp((paths := gpusw.monotone_paths(step, range(BOTTOM, TOP + 1), sweeps, rng=1))[-1]):
    sweeps *= 2
picture = sys.argv[1] if len(sys.argv) > 1 else "ladder.png"
plots.save(plots.trajectories(paths), picture)
print(f"from {sweeps} steps back, every walk ends on rung {paths[-1, 0]}; see {picture}")
