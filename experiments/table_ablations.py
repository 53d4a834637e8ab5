"""The MixMatch paper's ablations on CIFAR-10, with 250 and 4,000 labels."""

from experiments.table_runner import run_table
from mixmatch_jax.config.papers import TABLES

if __name__ == "__main__":
    run_table("ablations", __doc__, TABLES["ablations"])
