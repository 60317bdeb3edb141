"""Simulated answers to a made-up questionnaire of six symptoms, and the effect of treating one."""

import networkx as nx
import pandas as pd

import gpusw

network = nx.Graph()
network.add_weighted_edges_from([
    ("insomnia", "fatigue", 1.8), ("insomnia", "worry", 1.2), ("worry", "low mood", 1.5),
    ("fatigue", "low mood", 1.1), ("fatigue", "poor focus", 1.4), ("worry", "poor focus", 0.6),
    ("low mood", "withdrawal", 2.0), ("withdrawal", "worry", -0.4),
])  # fmt: skip
thresholds = {
    "insomnia": -1.6, "fatigue": -1.8, "worry": -1.5, "low mood": -2.6, "poor focus": -1.9,
    "withdrawal": -2.4,
}  # fmt: skip


def symptoms(clamp=None):
    return gpusw.Ising(network, beta=1, field=thresholds, values=(0, 1), clamp=clamp)


answers = gpusw.sample(symptoms(), 1000, rng=1).to_pandas()
print(answers.head(), "", pd.DataFrame({"share": answers.mean()}), "", sep="\n")

score = {"score": lambda x: x.sum(axis=1)}
scores = {}
for name, clamp in (("untreated", None), ("insomnia cured", {"insomnia": 0})):
    scores[name] = gpusw.estimate(symptoms(clamp), error=0.005, observables=score, rng=1)["score"]
    print(f"mean number of symptoms, {name}: {scores[name]}")
