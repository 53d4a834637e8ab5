"""Every method on Fashion-MNIST with 250 labels and a small network."""

from experiments.table_runner import run_table
from mixmatch_jax.config.papers import Cell
from mixmatch_jax.methods import METHODS

CELLS = [Cell("fashion_mnist", {"method": method}, split_seeds=(1,)) for method in METHODS]

if __name__ == "__main__":
    run_table("fashion_mnist", __doc__, CELLS)
