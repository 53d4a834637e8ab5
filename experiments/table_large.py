"""The MixMatch paper's 26M-parameter network on CIFAR-10 and CIFAR-100."""

from experiments.table_runner import run_table
from mixmatch_jax.config.papers import TABLES

if __name__ == "__main__":
    run_table("large", __doc__, TABLES["large"])
