"""The mixup paper's CIFAR-10 runs with 20%, 50% and 80% of the labels replaced at random."""

from experiments.table_runner import run_table
from mixmatch_jax.config.papers import TABLES

if __name__ == "__main__":
    run_table("mixup_corruption", __doc__, TABLES["mixup_corruption"])
