"""The laws of small models, state by state, and a test of samples against them."""

import itertools
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, logsumexp


class Law(NamedTuple):
    values: list  # in rising order
    states: np.ndarray  # every state, in lexicographic order
    log_weights: np.ndarray

    @property
    def log_z(self):
        return logsumexp(self.log_weights)

    @property
    def chances(self):
        return np.exp(self.log_weights - self.log_z)

    def mean(self, values):
        return np.tensordot(self.chances, values, 1)

    def counts(self, samples):
        flat = np.asarray(samples).reshape(len(samples), self.states.shape[1])
        assert np.isin(flat, self.values).all()
        places = len(self.values) ** np.arange(flat.shape[1])[::-1]
        return np.bincount(np.searchsorted(self.values, flat) @ places, minlength=len(self.states))

    def p_value(self, samples):
        return chi_square(self.counts(samples), self.chances)[2]


def chi_square(counts, chances):
    """Pearson's statistic, its degrees of freedom and its p-value. Rare states are pooled."""
    if counts[chances == 0].any():
        return np.inf, 1, 0.0
    order = np.argsort(chances)
    counts, expected = counts[order], chances[order] * counts.sum()
    rare = max((expected < 10).sum(), np.searchsorted(np.cumsum(expected), 10) + 1)
    counts, expected = (np.append(each[:rare].sum(), each[rare:]) for each in (counts, expected))
    statistic, freedom = ((counts - expected) ** 2 / expected).sum(), len(counts) - 1
    return statistic, freedom, chdtrc(freedom, statistic) if freedom else 1.0


def torus(*sides):
    """The bonds of a periodic hypercubic lattice whose sites are in row-major order."""
    sites = np.arange(np.prod(sides)).reshape(sides)
    ahead = [np.roll(sites, -1, axis) for axis, side in enumerate(sides) if side > 1]
    return [(u, v) for each in ahead for u, v in zip(sites.flat, each.flat, strict=True)]


def ising(n, edges, beta, coupling=1, field=0, values=(-1, 1), clamp=None):
    states, (u, v) = _every(values, n), _ends(edges)
    total = (states[:, u] * states[:, v] * np.asarray(coupling)).sum(1) + (states * field).sum(1)
    return Law(list(values), states, _clamped(states, beta * total, clamp))


def potts(n, edges, q, beta, coupling=1, field=0, clamp=None):
    states, (u, v) = _every(range(q), n), _ends(edges)
    total = ((states[:, u] == states[:, v]) * np.asarray(coupling)).sum(1)
    total = total + np.broadcast_to(field, (n, q))[np.arange(n), states].sum(1)
    return Law(list(range(q)), states, _clamped(states, beta * total, clamp))


def random_cluster(n, edges, q, p):
    states = _every((0, 1), len(edges))
    clusters = [len(set(components(n, itertools.compress(edges, row)))) for row in states]
    with np.errstate(divide="ignore"):
        bonds = np.log(np.where(states, p, 1 - np.asarray(p))).sum(1)
    return Law([0, 1], states, bonds + np.log(q) * np.array(clusters))


def components(n, edges):
    """Each node's lowest fellow, by plain search."""
    neighbours, labels = [[] for _ in range(n)], [None] * n
    for u, v in edges:
        neighbours[u].append(v)
        neighbours[v].append(u)
    for first in range(n):
        stack = [first]
        while stack:
            if labels[node := stack.pop()] is None:
                labels[node] = first
                stack += neighbours[node]
    return labels


def _every(values, n):
    return np.array(list(itertools.product(values, repeat=n)), np.int64)


def _ends(edges):
    return np.array(edges, np.int64).reshape(-1, 2).T


def _clamped(states, log_weights, clamp):
    for node, value in (clamp or {}).items():
        log_weights = np.where(states[:, node] == value, log_weights, -np.inf)
    return log_weights
