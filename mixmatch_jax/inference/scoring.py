"""Runs a stored run over files, folders and arrays, as a stream."""

import sys
from collections.abc import Iterator, Sequence

from tqdm.auto import tqdm

from mixmatch_jax.inference.inputs import batches
from mixmatch_jax.inference.load import Run
from mixmatch_jax.inference.picking import Scored, as_vectors


def score(
    run: Run, sources: Sequence[str], array: str | None, unread: list[str], to_label: bool = False
) -> Iterator[Scored]:
    """A file that cannot be read is named, and added to `unread`."""
    with tqdm(desc="Predicting", unit=" inputs", disable=None) as bar:
        for batch in batches(sources, run.data, array, to_label):
            for name, error in batch.errors.items():
                bar.write(str(error), file=sys.stderr)
                unread.append(name)
            inputs = run.network_inputs(batch.inputs, run.config.channels)
            yield Scored(batch.names, run.probabilities(inputs), as_vectors(run.scaling(inputs)) if to_label else None)
            bar.update(len(batch.names))
