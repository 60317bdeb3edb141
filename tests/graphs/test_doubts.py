"""Every row and column is used, or known to be no data, or named in an error."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gpusw
from gpusw import read_graph

PATH = [("a", "b", 1), ("b", "c", 2)]
GUESTS = "1 1\n1 2\n2 1\n3 2\n4 1\n5 2\n"  # five people at two events
RING = "0 1\n1 2\n2 3\n3 4\n4 0\n"
LAST_TWO = {"source": 2, "target": 3, "weight": "none"}
MATRIX = ",a,b,c\na,0,1,0\nb,1,0,2\nc,0,2,0\n"


@pytest.mark.parametrize(
    "text",
    [
        "kind, (from), (to), (weight)\nx,a,b,1\nx,b,c,2\n",
        "source,from,to,weight\nweb,a,b,1\nbook,b,c,2\n",
        "source_id,source_name,target_name,weight\n7,a,b,1\n8,b,c,2\n",
        "gene,partner,kind,weight\na,b,x,1\nb,c,y,2\n",
        "3 2\na b 1\nb c 2\n",
        "source,target,weight\na,b,1\n#a,c,5\nb,c,2\n",
        ",a,b,c\na,,,\nb,1,,\nc,0,2,\n",
        ",a,b,c\na,-,1,0\nb,NA,-,2\nc,NA,NA,-\n",
        ",a,b,c\na,,1,0\nb,1,,2\nc,0,2,\n",
        "3\n" + MATRIX,
    ],
)
def test_plain_forms_are_read(text, saved, bonds):
    assert bonds(read_graph(saved(text))) == PATH


@pytest.mark.parametrize(
    ("text", "nodes", "n_bonds"),
    [
        ("5 5\n" + RING, range(5), 5),
        ("5\n" + RING, range(5), 5),
        ("7\n5\n" + RING, range(7), 5),
        ("7 7 5\n" + RING, range(7), 5),
        ("4 2\n0 1 0.5\n1 2 -1\n", range(4), 2),
        ("3 2\n1 2 5\n2 1 5\n2 3 6\n3 2 6\n", range(1, 4), 2),
        ("[1, 2],\n[2, 3],\n[3, 1]\n", range(1, 4), 3),
        ("3\n0 1 0\n1 0 1\n0 1 0\n", range(3), 2),
        ("(0, 0) (0, 1) {}\n(0, 1) (1, 1) {}\n", ["(0, 0)", "(0, 1)", "(1, 1)"], 2),
        ("from,to,date\n1,2,2020-01-05\n2,3,5.1.2020\n", range(1, 4), 2),
        ("Protein A,Protein B\nTP53,MDM2\nMDM2,ATM\n", ["TP53", "MDM2", "ATM"], 2),
    ],
)
def test_nodes_and_bonds(text, nodes, n_bonds, saved):
    graph = read_graph(saved(text))
    assert (list(graph.labels), graph.n_edges) == (list(nodes), n_bonds)


@pytest.mark.parametrize(
    ("text", "named", "answer", "size"),
    [
        ("CDK1,CDK2\nTP53,MDM2\nMDM2,ATM\n", "header=", {"header": False}, (5, 3)),
        ("x,y\nAna,Bob\nCyd,Dee\n", "header=", {"header": True}, (4, 2)),
        ("5 4\n1 2\n2 3\n3 4\n4 1\n", "header=", {"header": True}, (5, 4)),
        ("5 4\n1 2\n2 3\n3 4\n4 1\n", "header=", {"header": False}, (5, 5)),
        ("wave,ego,alter\n1,1,2\n1,2,3\n2,3,4\n2,4,1\n", "source=", LAST_TWO, (4, 4)),
        ("day,by,of\nMon,a,b\nTue,b,c\n", "source=", {"source": "By", "target": "of"}, (3, 2)),
        ("a pp b\nb pp c\n", "source=", {"source": 1, "target": 3, "weight": "none"}, (3, 2)),
        ("20 1 2\n40 2 3\n60 3 4\n80 4 1\n", "source=", LAST_TWO, (4, 4)),
        ("from,to,sign\na,b,+\nb,c,-\n", "'sign'", {"weight": "none"}, (3, 2)),
        ("from,to,r\na,b,.35**\nb,c,-.1*\n", "'r'", {"weight": "none"}, (3, 2)),
        ("1 2 1300000000\n2 3 1300000060\n", "weight=3", {"weight": "none"}, (3, 2)),
        ("from,to,weight,sign\na,b,1,-\nb,c,2,+\n", "'sign'", {"weight": "weight"}, (3, 2)),
        ("5 2 0\n0 1 0.5\n2 3 -1\n", "header=", {"header": True}, (5, 2)),
        (RING + "4 NA\n", "line 6 has 'NA'", {"format": "edgelist"}, (6, 6)),
        (RING + "Total 5\n", "line 6 has 'Total'", {"format": "edgelist"}, (7, 6)),
        ("user,item\n1,1\n1,2\n2,3\n", "two-mode", {"source": 1, "target": 2}, (3, 2)),
        (GUESTS, "two-mode.*source=1 target=2", {"source": 1, "target": 2}, (5, 4)),
    ],
)  # fmt: skip
def test_a_doubt_is_named_and_its_option_settles_it(text, named, answer, size, saved):
    with pytest.raises(gpusw.ArgumentError, match=named):
        read_graph(saved(text))
    graph = read_graph(saved(text), **answer)
    assert (graph.n_nodes, graph.n_edges) == size


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("source,target,weight\nage,%fat,1\n%fat,bmi,2\n", "line 3.*comment or a row"),
        ("source,target,weight\n%fat,bmi,2\nbmi,age,1\n", "line 2.*comment or a row"),
        ("from,to\na,b\nfrom,to\nb,c\n", "line 3 repeats the header"),
        ("from,to\na,b\n#REF!,c\nb,c\n", "line 3 has '#REF!'"),
        ("0 1 2 3\n1 0 2\n2 0 1 4\n3 0 4\n4 2 3\n5 6\n6 5\n", "neighbours|line 1"),
        ("1: 2 3\n2: 1 3\n3: 1 2\n4: 1 2\n", "neighbours"),
        ("x1,y1,x2,y2\n" + "0,0,0,1\n0,1,1,1\n1,1,1,2\n" * 2, "coordinates"),
        ("% bip unweighted\n1 1\n1 2\n2 1\n", "% bip"),
        ("c ring\np edge 3 3\ne 1 2\ne 2 3\ne 3 1\n", "DIMACS"),
        ("0 3 regions ID\n1 2 1\n2 1 1\n", "GWT"),
        ("# vartype=SPIN\n0 1 2\n", "read_model"),
        ("Ana Lee Bob Wu\nBob Wu Cy Fox\nCy Fox Ana Lee\nA B C D\nE F G H\nI J K L\n", "quotes"),
        (MATRIX + "Total,1,3,2\n", "'Total'"),
        (",a,b,All\na,0,1,1\nb,1,0,1\nAll,1,1,2\n", "'All' hold sums"),
        (MATRIX + ",,,\n,,,note\n", "line 6.*note"),
        (MATRIX.replace("a,0,1", "a,0,"), "line 2, column 3 is empty"),
        ("who,e1,e2,e3,e4\n" + "".join(f"p{i},0,1,{i % 2},1\n" for i in range(9)), "two-mode"),
    ],
)
@pytest.mark.parametrize("weight", [None, "none"])
def test_no_usual_option_makes_a_wrong_graph_of(text, named, weight, saved):
    with pytest.raises(gpusw.ArgumentError, match=named):
        read_graph(saved(text), weight=weight)


@pytest.mark.parametrize(
    "text", ["4 4\n2 4\n1 3\n2 4\n1 3\n", "% path\n3 2 1\n2 5\n1 5 3 6\n2 6\n", "3 1\n2\n1\n\n"]
)
def test_metis_is_named(text, saved):
    with pytest.raises(gpusw.ArgumentError, match="METIS"):
        read_graph(saved(text))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_encoding(encoding, saved):
    path = saved("from;to\r\nsueño;ánimo\r\n".encode(encoding))
    with pytest.raises(gpusw.ArgumentError, match=r"UTF-8.*encoding="):
        read_graph(path)
    assert read_graph(path, encoding=encoding).labels == ("sueño", "ánimo")
    with pytest.raises(gpusw.ArgumentError, match="unknown encoding"):
        read_graph(path, encoding="ansi?")


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(
    st.dictionaries(
        st.frozensets(st.integers(0, 6), min_size=2, max_size=2), st.sampled_from([1, 2, -1, 0.5]),
        min_size=4,
    ),
    st.sampled_from(["{}", "n{}", "BRCA{}", "%fat"]),
    st.sampled_from(["", "from to weight\n", "7 {}\n", "Title\n\n"]),
    st.sampled_from(" ,;\t"),
)  # fmt: skip
def test_an_edge_list_is_read_right_or_refused(tmp_path_factory, edges, form, top, separator):
    labels = ["a", "b", form, "d", "e", "f", "g"] if "%" in form else map(form.format, range(7))
    label_of = dict(enumerate(labels))
    rows = [(*map(label_of.get, sorted(pair)), weight) for pair, weight in edges.items()]
    text = top.format(len(rows)) + "".join(f"{u} {v} {weight}\n" for u, v, weight in rows)
    path = tmp_path_factory.getbasetemp() / "random.txt"
    path.write_text(text.replace(" ", separator))
    try:
        graph = read_graph(path)
    except gpusw.ArgumentError:
        assert form[0] == "%" or "{}" in top or "Title" in top or not top
        return
    names = [[str(graph.labels[node]) for node in edge] for edge in graph.edges]
    assert [(*pair, w) for pair, w in zip(names, graph.weights, strict=True)] == rows


@pytest.mark.parametrize(
    "text",
    [
        "1 2\n2 1\n3 2\n4 1\n5 2\n",
        "1 1\n2 1\n2 2\n3 2\n4 1\n5 2\n",
        "1 1\n1 2\n2 1\n3 2\n5 1\n5 4\n",
        "1 1\n1 2\n2 1\n2 3\n3 2\n3 4\n4 3\n4 5\n5 4\n",
    ],
    ids=["no row of equal ids", "in one direction", "with gaps", "in both directions"],
)
def test_a_one_mode_list_is_not_taken_for_two_modes(text, saved):
    assert read_graph(saved(text)).n_nodes == 5
