"""`sample`: the main job."""

import dataclasses
from typing import TYPE_CHECKING

from gpusw.api.samples import Samples
from gpusw.errors import ArgumentError
from gpusw.files import FilePath, as_path
from gpusw.models import Family, Model
from gpusw.runs.cluster import check_client
from gpusw.runs.pieces import Drawing
from gpusw.runs.record import Record
from gpusw.runs.recording import record_run
from gpusw.sampling.choice import AUTO, prepared
from gpusw.sampling.drawing import sampler_for
from gpusw.sampling.progress import Progress, reporting
from gpusw.sampling.request import COMPONENTS, Request, sample_range
from gpusw.sampling.seeds import Rng, seed_from

if TYPE_CHECKING:
    from distributed import Client


def sample(
    model: Model | Family,
    n: int,
    *,
    rng: Rng = None,
    method: str = "auto",
    device: str = "auto",
    start: int = 0,
    threads: int | None = None,
    max_sweeps: int | None = None,
    on_device: bool = False,
    bonds: bool = False,
    components: str = COMPONENTS[0],
    progress: Progress = None,
    out: FilePath | None = None,
    client: "Client | None" = None,
) -> Samples:
    """Draw ``n`` exact, independent samples.

    Sample number ``start + i`` depends only on the model, the method, the seed and that number.

    Parameters
    ----------
    model
        An `Ising`, `Potts` or `RandomCluster`; or a `Family`, whose members are all independent.
    n
        The number of samples; of a family, for each member.
    start
        The number of the first sample.
    rng
        The seed; a NumPy ``Generator`` to draw it from; or None for a fresh one.
    method
        A method's name, or ``"auto"`` for those that `explain` names.
    device
        ``"cpu"``, ``"cuda"``, ``"cuda:N"``, or ``"auto"`` for a GPU if there is one and it pays.
    threads
        How many CPU threads to use. The default is all.
    max_sweeps
        How far into the past a sample may start. The default depends on the model and the method.
        A limit that is given overrules the pilot.
    on_device
        On a GPU, leave the samples there as CuPy arrays.
    bonds
        Add a spin model's random-cluster bonds.
    components
        How ``swendsen-wang`` labels clusters: ``"label-propagation"`` or ``"cugraph"``.
    progress
        True for a bar on standard error, or a function of (done, total).
    out
        A ``.zarr`` store, or a ``.npz``, ``.npy`` or ``.csv`` file, to which the samples stream.
        If the same run is there already, it is resumed or extended; its seed and method serve
        where none is given. Anything else at that path is an error, and is left as it is.
    client
        A ``dask.distributed.Client``, whose workers draw the samples. The result is the same.

    Returns
    -------
    Samples
        Its ``spins`` have shape (n, *lattice shape), or for a family (members, n, *lattice shape).

    Raises
    ------
    NotCoalescedError
        If a pilot shows the model to be hopeless, or any sample is still undetermined from
        ``max_sweeps`` sweeps back.

    Examples
    --------
    >>> import gpusw
    >>> gpusw.sample(gpusw.Ising(gpusw.lattice((16, 16)), "critical"), 10, rng=1).spins.shape
    (10, 16, 16)
    """
    n, start = sample_range(n, start)
    seed = seed_from(rng)
    check_client(client)
    base = model.base if isinstance(model, Family) else model
    has_bonds = prepared(base).problem.wants_bonds or bool(bonds)
    if on_device and (out is not None or client is not None):
        raise ArgumentError("on_device cannot be combined with out or client")

    with reporting(progress) as report:

        def drawing_for(stored: Record | None) -> Drawing:
            request = Request(
                model,
                seed=stored.seed if stored and rng is None else seed,
                method=stored.method if stored and method == AUTO else method,
                device=device,
                threads=threads,
                max_sweeps=max_sweeps,
                components=components,
            )
            if out is not None and client is None:
                # An absent device, or a model that nothing serves, is refused before any writing.
                sampler_for(request, request.target(range(start, start + n)))
                request.demand(start, start + n)
            record = Record(model, request.seed, request.method, start, has_bonds)
            return Drawing(request, record, client, lambda row: report(min(row, n), n))

        report(0, n)
        if out is not None:
            record, stored = record_run(as_path(out), model, drawing_for, n)
            return Samples.of_stored(dataclasses.replace(record, model=model), stored)
        drawing = drawing_for(None)
        arrays, origin = drawing.gathered(0, n, on_device)
    return Samples.of(drawing.record.drawn_on(origin), arrays)
