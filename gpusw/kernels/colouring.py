"""Greedy colouring, which splits a sweep into classes of sites that can be updated together."""

from typing import NamedTuple

from gpusw.kernels.primitives import Integers
from gpusw.kernels.team import Team, fill


class Colouring(NamedTuple):
    n_nodes: int
    starts: Integers
    neighbours: Integers
    classes: Integers
    blocked_for: Integers  # for each class, the last node that could not take it


def colour_greedily(team: Team, job: int, graph: Colouring) -> None:
    fill(team, graph.blocked_for, graph.n_nodes, -1)
    for node in range(graph.n_nodes):
        for entry in range(graph.starts[node], graph.starts[node + 1]):
            if graph.neighbours[entry] < node:
                graph.blocked_for[graph.classes[graph.neighbours[entry]]] = node
        chosen = 0
        while graph.blocked_for[chosen] == node:
            chosen += 1
        graph.classes[node] = chosen
