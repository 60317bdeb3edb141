"""Ground truth for a neural sampler: exact samples and ln Z tell how good it really is.

The sampler is a one-layer autoregressive network, trained by the variational method on its own
samples. On a cold lattice it can settle on one of the two magnetised states. Its own loss barely
shows that, and the exact samples do.
"""

import numpy as np

import gpusw

model = gpusw.Ising(gpusw.lattice((4, 4)), beta=0.6)
n_sites, rng = model.graph.n_nodes, np.random.default_rng(1)


class Network:
    """Each spin is +1 with a chance that is logistic in the spins before it."""

    def __init__(self, bias):
        self.weights, self.biases = np.zeros((n_sites, n_sites)), np.full(n_sites, bias)

    def fields(self, x):
        return x @ self.weights + self.biases

    def log_chance(self, x):
        return -np.logaddexp(0, -x * self.fields(x)).sum(axis=1)

    def sample(self, n):
        x = np.zeros((n, n_sites))
        for site in range(n_sites):
            field = x @ self.weights[:, site] + self.biases[site]
            x[:, site] = np.where(rng.logistic(size=n) < field, 1, -1)
        return x

    def train(self, steps=400, rate=0.2):
        for _ in range(steps):
            x = self.sample(256)
            losses = self.log_chance(x) - model.log_weight(x)
            scores = x / (1 + np.exp(x * self.fields(x))) * (losses - losses.mean())[:, None]
            self.weights -= rate * np.triu(x.T @ scores, 1) / len(x)
            self.biases -= rate * scores.mean(axis=0)
        return self


def divergence(log_ratios):
    return gpusw.Estimate(log_ratios.mean(), log_ratios.std() / np.sqrt(len(log_ratios)))


log_z = gpusw.log_z(model)  # for a large lattice: gpusw.scan(model, [model.beta], n).log_z()
exact = gpusw.sample(model, 20_000, rng=1).array(flat=True)
missed = {}
for name, bias in (("even start", 0.0), ("tilted start", 1.0)):
    network = Network(bias).train()
    own = network.sample(20_000)
    reverse = divergence(network.log_chance(own) - model.log_weight(own) + log_z)
    missed[name] = divergence(model.log_weight(exact) - log_z - network.log_chance(exact))
    print(f"{name}: KL on its own samples {reverse}, on exact samples {missed[name]}")
