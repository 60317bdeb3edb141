"""What steps cost one CPU core, in nanoseconds.

Plans come from this table and never from a clock, so every machine makes the same ones. A poor
entry costs time, and alters no law. ``python -m bench.step_costs`` refits the table.
"""

from typing import NamedTuple


class Costs(NamedTuple):
    """Each is for one state, unless it says otherwise."""

    #: A multi-cluster step: drawing a bond, planting a seed, and one bond's part in one pass of
    #: the flood.
    flood_bond: float
    flood_seed: float
    flood_pass: float
    #: A heat-bath step's part for a site or a bond.
    heat_bath_element: float
    #: A Swendsen-Wang step's part for a site or a bond.
    swendsen_wang_element: float
    #: Turning a site into a bit, and back.
    packing_site: float
    #: Adding up the observables of a state that a step's kernel has counted.
    counted_state: float
    #: A bond's part in measuring anything that needs clusters.
    labelling_bond: float
    #: Python's part in one round, for all the states together.
    round: float
    #: One nanosecond of an exact method's forecast.
    forecast_unit: float


#: Measured on an AMD EPYC (Zen 3) with AVX2.
COSTS = Costs(
    flood_bond=0.14,
    flood_seed=2.8,
    flood_pass=0.0046,
    heat_bath_element=0.13,
    swendsen_wang_element=3.6,
    packing_site=0.73,
    counted_state=19,
    labelling_bond=7.7,
    round=4.3e5,
    forecast_unit=1.1,
)
