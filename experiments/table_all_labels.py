"""The MixMatch paper's references that train on every label."""

from experiments.table_runner import run_table
from mixmatch_jax.config.papers import TABLES

if __name__ == "__main__":
    run_table("all_labels", __doc__, TABLES["all_labels"])
