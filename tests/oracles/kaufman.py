"""The Ising model on a rows x columns torus, by Kaufman's formula (Phys. Rev. 76, 1232)."""

import math

import numpy as np

CRITICAL = math.log(1 + math.sqrt(2)) / 2


def log_z(rows, columns, beta):
    beta = np.longdouble(beta)
    angles = np.arccos(np.longdouble(-1)) * np.arange(2 * columns) / columns
    # The sum of two squares, where cosh(gamma) - 1 would cancel near the critical point.
    sinh = np.sinh(2 * beta)
    gammas = 2 * np.arcsinh(np.sqrt((sinh - 1) ** 2 / (2 * sinh) + np.sin(angles / 2) ** 2))
    gammas[0] = 2 * beta + np.log(np.tanh(beta))
    halves = rows * gammas / 2
    logs = [np.logaddexp(halves[odd::2], -halves[odd::2]).sum() for odd in (0, 1)]
    factors = [1 + np.tanh(halves[odd::2]).prod() for odd in (0, 1)]
    total = sum(np.exp(log - max(logs)) * f for log, f in zip(logs, factors, strict=True))
    return rows * columns / 2 * np.log(2 * sinh) + max(logs) + np.log(total / 2)


def energy(rows, columns, beta):
    values, step = _around(rows, columns, beta)
    return float(-values @ [1, -8, 0, 8, -1] / (12 * step * rows * columns))


def specific_heat(rows, columns, beta):
    values, step = _around(rows, columns, beta)
    return float(beta**2 * values @ [-1, 16, -30, 16, -1] / (12 * step**2 * rows * columns))


def _around(rows, columns, beta):
    step = np.longdouble(1e-3) / max(rows, columns)
    values = np.array([log_z(rows, columns, beta + k * step) for k in range(-2, 3)])
    return values - values[2], step
