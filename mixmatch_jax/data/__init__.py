"""Data sets as arrays, their labelled splits, and the order in which examples are drawn."""

from mixmatch_jax.data.dataset import UNLABELED, Dataset
from mixmatch_jax.data.scaling import Scaling
from mixmatch_jax.data.sources import open_source
from mixmatch_jax.data.splits import Split, make_split

__all__ = ["UNLABELED", "Dataset", "Scaling", "Split", "make_split", "open_source"]
