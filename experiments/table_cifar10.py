"""The MixMatch paper on CIFAR-10: six methods at 250 to 4,000 labels."""

from experiments.table_runner import run_table
from mixmatch_jax.config.papers import TABLES

if __name__ == "__main__":
    run_table("cifar10", __doc__, TABLES["cifar10"])
