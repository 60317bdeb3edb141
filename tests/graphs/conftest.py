import pytest


@pytest.fixture
def saved(tmp_path):
    """Save text or bytes, exactly as given, and return the path."""

    def save(content, name="graph.txt"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture(scope="session")
def bonds():
    """A graph's bonds as sorted rows of two labels and a weight."""

    def list_bonds(graph):
        pairs = (sorted(graph.labels[node] for node in edge) for edge in graph.edges.tolist())
        return sorted((*pair, w) for pair, w in zip(pairs, graph.weights.tolist(), strict=True))

    return list_bonds
