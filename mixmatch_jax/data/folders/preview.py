"""A large folder as a data set, from its listing and a sample of its images."""

import numpy as np
from etils import epath

from mixmatch_jax.data.dataset import Dataset
from mixmatch_jax.data.folders.decoding import as_dataset, checked_listing, open_folder
from mixmatch_jax.data.folders.images import read_images, shape_and_ranges
from mixmatch_jax.data.reading import Reading
from mixmatch_jax.errors import UserError
from mixmatch_jax.support.walking import versions_of

_MOST_FILES, _MOST_BYTES = 5000, 2**27  # Up to these, a folder is decoded whole within seconds.
_SAMPLED = 200


def preview_folder(source: epath.Path, reading: Reading) -> Dataset:
    """Returns every label, but of a large folder only the pixels of a sample. It serves to be summarised."""
    listing = checked_listing(source, reading)
    names = [entry.name for entry in listing.train + listing.validation + listing.test]
    if len(names) <= _MOST_FILES and sum(size for size, _ in versions_of(listing.root, names)) <= _MOST_BYTES:
        return open_folder(source, reading)
    paths = [f"{listing.root}/{entry.name}" for entry in listing.train[:: -(-len(listing.train) // _SAMPLED)]]
    shape, ranges, notes = shape_and_ranges(paths, reading.image_size)
    sample = []
    for each in read_images(paths, shape, ranges):
        if isinstance(each, UserError):
            raise each
        sample.append(each.pixels)
    notes.append(f"Only {len(paths)} images were decoded. --all also finds broken files and near-duplicates.")
    return as_dataset(listing._replace(notes=listing.notes + notes), [np.array(sample)] * 3, ranges)
