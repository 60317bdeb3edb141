"""Files that hold a whole Ising model: lists of energies, and UAI's tables of factors."""

import itertools
import re
from dataclasses import replace

import numpy as np

from gpusw.errors import ArgumentError
from gpusw.files import FilePath
from gpusw.graphs.convert import noted
from gpusw.graphs.pairs import Pairs
from gpusw.graphs.readers.edge_lists import edge_rows
from gpusw.graphs.readers.files import Input, reading
from gpusw.graphs.readers.formats import QUBO, UAI, VARTYPE
from gpusw.graphs.readers.layout import find_layout, without_counts
from gpusw.graphs.readers.table import Table
from gpusw.models.ising import Instance, Ising

SPINS, BITS = (-1, 1), (0, 1)


def read_model(
    path: FilePath,
    beta: float | str | None = None,
    *,
    temperature: float | None = None,
    values: tuple[int, int] | None = None,
    symmetrise: str | None = None,
    header: bool | None = None,
    encoding: str = "utf-8",
) -> Ising:
    """The Ising model of an instance file, whose numbers are energies.

    Parameters
    ----------
    path
        Rows ``i j J`` and ``i i h``, with or without a line of counts, for the energy
        sum of J x_i x_j + sum of h x_i: positive J favours disagreement. Also dimod's COO,
        ``.qubo``, or a UAI file with two states and factors on one or two variables.
    beta
        The inverse temperature. A UAI file's own law is the one at 1.
    temperature
        In place of ``beta``.
    values
        ``(-1, 1)`` or ``(0, 1)``. The default is what the file declares; otherwise ``(0, 1)`` for
        UAI and ``(-1, 1)`` for a list.
    symmetrise
        How a pair's rows combine. By default they add, but a list that repeats a pair with the
        same energy needs ``"sum"`` or ``"mean"``.
    header, encoding
        As for `read_graph`.

    Returns
    -------
    Ising
        Its couplings and field are in gpusw's signs, which are opposite to the file's.
    """
    instance = read_instance(path, values, symmetrise, header, encoding)
    return Ising(instance, beta, temperature=temperature)


def read_instance(
    path: FilePath,
    values: tuple[int, int] | None = None,
    symmetrise: str | None = None,
    header: bool | None = None,
    encoding: str = "utf-8",
) -> Instance:
    """All of `read_model` but for beta."""
    if values is not None and (np.shape(values) != (2,) or tuple(values) not in (SPINS, BITS)):
        raise ArgumentError(f"values must be {SPINS} or {BITS}, not {values!r}")
    values = None if values is None else (int(values[0]), 1)
    with reading(path) as file:
        request = Input(file, symmetrise=symmetrise, header=header, encoding=encoding)
        text = request.text()
        if request.suffix == "uai" or re.match(UAI, text):
            return _from_factors(text, values or BITS)
        return _from_energies(text, replace(request, format="instance"), values)


def _from_energies(text: str, request: Input, values: tuple[int, int] | None) -> Instance:
    format, declared = "instance", None
    if vartype := re.search(VARTYPE, text[:4096], re.MULTILINE):
        format, declared = "coo", {"SPIN": SPINS, "BINARY": BITS}.get(vartype[1].upper())
        if declared is None:
            raise ArgumentError(f"the vartype must be SPIN or BINARY, not {vartype[1]}")
    elif (program := re.search(QUBO, text, re.MULTILINE)) or request.suffix == "qubo":
        format, declared = "qubo", BITS
        text = re.sub(r"^[ \t]*(c|p[ \t]).*", "", text, flags=re.MULTILINE)
    elif request.suffix == "coo" and values is None:
        raise ArgumentError("the file has no vartype; say values=(-1, 1) or values=(0, 1)")
    if declared and values and declared != values:
        raise ArgumentError(f"the file's values are {declared}, not {values}")
    if re.match(r"\s*%%?MatrixMarket", text):
        raise ArgumentError("this is a matrix, and no list of energies; read it as a graph")

    pairs = edge_rows(without_counts(find_layout(Table(text), request.header)), request)
    if pairs.weights is None:
        raise ArgumentError("each row of an instance has two nodes and an energy: i j J, or i i h")
    if format == "qubo" and program and sum(map(int, program.groups())) != len(pairs.ends):
        raise ArgumentError(f"{len(pairs.ends):,} rows follow {program[0]!r}; is it truncated?")
    later, first = pairs.repeats()
    is_echo = (pairs.weights[later] == pairs.weights[first]) & (pairs.weights[later] != 0)
    if format == "instance" and request.symmetrise is None and is_echo.any():
        raise ArgumentError(
            f"{pairs.quote(later[is_echo].min())}, as it has above; say "
            'symmetrise="sum" if both terms count, or symmetrise="mean" if they are one term'
        )
    graph = replace(pairs, weights=0 - pairs.weights).graph(request.symmetrise or "sum")
    field = np.zeros(graph.n_nodes) if graph.self_loops is None else graph.self_loops
    vars(graph)["self_loops"] = None  # they are the field now
    return Instance(noted(graph, format=format), field, declared or values or SPINS)


def _from_factors(text: str, values: tuple[int, int]) -> Instance:
    """A factor's table lists its last variable fastest. State 0 takes the lower value."""
    words = iter(text.split()[1:])

    def counted(kind: type) -> list:
        """A count, and then that many numbers."""
        numbers = list(map(kind, itertools.islice(words, count := int(next(words)))))
        if len(numbers) < count:
            raise StopIteration
        return numbers

    try:
        sizes = counted(int)
        scopes = [counted(int) for _ in range(int(next(words)))]
        tables = [counted(float) for _ in scopes]
    except (StopIteration, ValueError) as error:
        raise ArgumentError(f"the UAI file is truncated or not valid: {error!r}") from None
    if set(sizes) != {2} or next(words, None):
        raise ArgumentError("UAI variables must have two states, and nothing may follow the tables")

    # Times a factor's logarithms at states 0 and 1, the rows give its constant and its slope.
    basis = np.array([[1, 0], [-1, 1]] if values == BITS else [[0.5, 0.5], [-0.5, 0.5]])
    field, ends, couplings, constant = np.zeros(len(sizes)), [], [], 0.0
    for number, (scope, table) in enumerate(zip(scopes, tables, strict=True)):
        is_valid = len({node for node in scope if 0 <= node < len(sizes)}) == len(scope)
        if len(scope) > 2 or not is_valid or len(table) != 2 ** len(scope):
            raise ArgumentError(f"factor {number}, on {scope}, is not a table on 1 or 2 variables")
        if len(scope) == 1 and min(table) == 0 < max(table) < np.inf:
            if field[scope[0]] == -(certain := np.inf if table[1] else -np.inf):
                raise ArgumentError(f"the factors rule out both states of variable {scope[0]}")
            field[scope] += certain
            constant += np.log(max(table))
        elif not all(0 < entry < np.inf for entry in table):
            raise ArgumentError(f"factor {number} must be finite and above 0, but is {table}")
        elif len(scope) == 2:
            (level, second), (first, both) = basis @ np.log(table).reshape(2, 2) @ basis.T
            field[scope] += first, second
            ends.append(scope)
            couplings.append(both)
            constant += level
        else:
            level, slope = basis @ np.log(table) if scope else (np.log(table[0]), 0)
            field[scope] += slope
            constant += level
    pairs = Pairs(np.array(ends, int).reshape(-1, 2), np.array(couplings), range(len(sizes)))
    return Instance(noted(pairs.graph("sum"), format="uai", constant=constant), field, values)
