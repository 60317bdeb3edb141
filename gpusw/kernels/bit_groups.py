"""Two-colour samples, 32 to a word: sample s is bit s mod 32 of group s div 32."""

from gpusw.kernels.primitives import LOW_32, WIDTH, Integers
from gpusw.kernels.run import Rows, row_of
from gpusw.kernels.team import Team, fill

GROUP = 32
#: Shorter rows gain nothing from being read as vectors.
_SHORT_ROW = 48


def wanted_bits(group: int, rows: Rows) -> int:
    """The bits of the samples that were asked for."""
    first, end = _members(group, rows)
    return LOW_32 >> GROUP - (end - first) << (first & GROUP - 1)


def pack(team: Team, group: int, rows: Rows, by_site: Integers) -> None:
    """Here and in `unpack`, a thread touches only its own sites of ``by_site``."""
    first, end = _members(group, rows)
    if rows.length < _SHORT_ROW and end - first == GROUP:
        items = row_of(rows, first)
        for site in range(team.thread, rows.length, WIDTH):
            bits = 0
            for member in range(GROUP):
                bits |= (items[member * rows.length + site] != rows.base) << member
            by_site[site] = bits
        return
    fill(team, by_site, rows.length, 0)
    for sample in range(first, end):
        row, bit = row_of(rows, sample), 1 << (sample & GROUP - 1)
        for site in range(team.thread, rows.length, WIDTH):
            by_site[site] |= bit if row[site] != rows.base else 0


def unpack(team: Team, group: int, rows: Rows, by_site: Integers) -> None:
    first, end = _members(group, rows)
    for sample in range(first, end):
        row, bit = row_of(rows, sample), 1 << (sample & GROUP - 1)
        for site in range(team.thread, rows.length, WIDTH):
            row[site] = rows.base + rows.step * (by_site[site] & bit & LOW_32 != 0)


def _members(group: int, rows: Rows) -> tuple[int, int]:
    return max(group * GROUP, rows.first), min((group + 1) * GROUP, rows.first + rows.n_rows)
