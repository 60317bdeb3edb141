"""`load`: samples from a store or a file."""

import warnings

from gpusw.api.samples import Samples
from gpusw.errors import ArgumentTypeError, NotCoalescedError, StoreError
from gpusw.files import FilePath, as_path
from gpusw.models import Family, Model, RandomCluster
from gpusw.runs import sample_files
from gpusw.runs.model_records import base_of, difference, to_parts
from gpusw.runs.record import Record
from gpusw.runs.sample_arrays import Arrays
from gpusw.runs.store import Store


def load(path: FilePath, *, model: Model | Family | None = None) -> Samples:
    """Read samples from a ``.zarr`` store, or a ``.npz``, ``.npy`` or ``.csv`` file.

    No code in the file is run. Of a run that was interrupted, this gives the finished samples.

    Parameters
    ----------
    path
        Its extension gives the format.
    model
        For ``.npy`` and ``.csv``, which hold values only: the model that they are samples of.
        CSV columns are matched to it by label. A stored model must equal it.

    Returns
    -------
    Samples

    Raises
    ------
    StoreError
        If it is damaged, or has values that the model lacks.
    """
    source = as_path(path)
    if not isinstance(model, Model | Family | None):
        raise ArgumentTypeError(
            f"model must be an Ising, Potts, RandomCluster or Family, not {model!r:.80}"
        )
    kind = sample_files.kind_of(source)
    if kind in ("npy", "csv"):
        values, names = sample_files.read_plain(source, model)
        name = "bonds" if model and isinstance(base_of(model), RandomCluster) else "spins"
        return Samples(model, {name: values}, _names=names)
    record, arrays = sample_files.read_npz(source) if kind == "npz" else _finished(Store(source))
    if model is not None and (how := difference(to_parts(record.model), to_parts(model))):
        raise StoreError(f"{source} holds another model: {how}")
    return Samples.of_stored(record, arrays)


def _finished(store: Store) -> tuple[Record, Arrays]:
    store.verify()
    held = f"{store.path} holds {store.n:,} of {store.wanted:,} samples"
    if store.has_stalled:
        raise NotCoalescedError(
            f"{held}: its run reached one that had not coalesced, and leaving that out would bias "
            f"the rest. Resume it with a higher max_sweeps; its seed is {store.record.seed}.",
            store.record.seed,
        )
    if store.n < store.wanted:
        warnings.warn(f"{held}; its run has not finished", stacklevel=3)
    return store.record, store.first(store.n)
