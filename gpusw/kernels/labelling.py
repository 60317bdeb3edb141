"""Connected components, by propagating the lowest label."""

from gpusw.kernels.primitives import WIDTH, Integers, barrier, team_min
from gpusw.kernels.team import Team


def label_components(
    team: Team, n_nodes: int, ends: Integers, bonds: Integers, count: int, labels: Integers
) -> None:
    """Label each node with the lowest node that the ``count`` listed bonds join it to."""
    for node in range(team.thread, n_nodes, WIDTH):
        labels[node] = node
    barrier()
    for index in range(team.thread, count, WIDTH):
        bond = bonds[index]
        u, v = labels[ends[2 * bond]], labels[ends[2 * bond + 1]]
        while u != v:
            # Pass the lower label to the higher node, and go on with the label that it had.
            high, v = max(u, v), min(u, v)
            u = team_min(labels, high, v)
            if u == high:
                break
    barrier()
    for node in range(team.thread, n_nodes, WIDTH):
        root = labels[labels[node]]
        while labels[root] != root:
            root = labels[root]
        labels[node] = root
    barrier()
