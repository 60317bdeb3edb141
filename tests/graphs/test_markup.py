import networkx as nx
import pytest

import gpusw
from gpusw.graphs.readers import describe, markup, read_graph

WRITERS = {"gml": nx.write_gml, "graphml": nx.write_graphml}
BONDS = [("Bob", "Zoé", 1.5), ("Bob", "Cy", -2.0)]


def graphml(body):
    keys = (
        '<key id="n" for="node" attr.name="name" attr.type="string"/>'
        '<key id="w" for="edge" attr.name="Weight" attr.type="double"><default>2</default></key>'
    )
    return f'<graphml>{keys}<graph edgedefault="undirected">{body}</graph></graphml>'


@pytest.mark.parametrize("name", ["a.{}", "a.{}.gz", "a.txt"])
@pytest.mark.parametrize("format", WRITERS)
def test_round_trip_from_networkx(format, name, tmp_path, bonds):
    network = nx.Graph()
    network.add_nodes_from(["Zoé", "alone"])
    network.add_weighted_edges_from(BONDS)
    WRITERS[format](network, path := tmp_path / name.format(format))
    graph = read_graph(path)
    assert graph.labels == ("Zoé", "alone", "Bob", "Cy")
    assert bonds(graph) == sorted(BONDS)
    assert describe(graph).startswith(
        f"{format}: 4 nodes, 2 bonds, weights from attribute 'weight'"
    )


@pytest.mark.parametrize("format", WRITERS)
def test_parallel_edges_add_and_opposite_ones_merge(format, tmp_path, bonds):
    path = tmp_path / f"a.{format}"
    WRITERS[format](nx.MultiGraph([(2, 1), (2, 1), (1, 0)]), path)
    assert bonds(read_graph(path)) == [(0, 1, 1), (1, 2, 2)]
    WRITERS[format](nx.DiGraph([(2, 1), (1, 2), (1, 0)]), path)
    assert bonds(read_graph(path)) == [(0, 1, 1), (1, 2, 1)]


def test_gml_with_ids_only_and_a_repeated_edge(saved, bonds):
    text = (
        'Creator "a graph [tool]"\ngraph\n[\n node [ id 3 ]\n node [ id 1 ]\n'
        " edge [ source 3 target 1 value 1e-05 ]\n edge [ source 1 target 3 value 1e-05 ]\n]\n"
    )
    graph = read_graph(saved(text, "a.gml"))
    assert (graph.labels, bonds(graph)) == ((3, 1), [(1, 3, 1e-5)])


def test_graphml_as_igraph_writes_it(saved, bonds):
    nodes = "".join(f'<node id="n{i}"><data key="n">{n}</data></node>' for i, n in enumerate("ab"))
    edges = '<edge source="n0" target="n1"/><edge source="n1" target="n0" directed="false"/>'
    assert bonds(read_graph(saved(graphml(nodes + edges), "a.graphml"))) == [("a", "b", 2)]


@pytest.mark.parametrize(
    ("format", "text", "message"),
    [
        ("gml", "graph [\n node [ id 1 ]\n node [", "truncated"),
        ("gml", "graph [ node [ id 1 ] edge [ source 1 target 2 ] ]", "undefined target 2"),
        ("gml", "graph [ node 1 ]", "not valid"),
        ("gml", "graph [ ]", "no nodes"),
        ("gml", "graph [ node [ id 1 ] edge [ source 1 target 1 weight NAN ] ]", "finite"),
        ("gml", "graph [ node [ id 1 ] edge [ source 1 target 1 km 2 ] ]", 'weight="km"'),
        ("graphml", graphml('<node id="a"/>')[:-9], "truncated.*line 1"),
        ("graphml", graphml('<node id="a"/><edge source="a" target="b"/>'), "'b', which is no"),
        ("graphml", "<svg/>", "0 graphs"),
    ],
)
def test_faults_are_named(format, text, message, saved):
    with pytest.raises(gpusw.ArgumentError, match=message):
        read_graph(saved(text, f"a.{format}"))


def test_size_limit(saved, monkeypatch):
    monkeypatch.setattr(markup, "MAX_MARKUP", 10)
    with pytest.raises(gpusw.TooLargeError, match="limit"):
        read_graph(saved("graph [ node [ id 1 ] ]", "a.gml"))
