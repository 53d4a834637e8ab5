"""The MixMatch paper on SVHN with its Extra images: six methods at 250 to 4,000 labels."""

from experiments.table_runner import run_table
from mixmatch_jax.config.papers import TABLES

if __name__ == "__main__":
    run_table("svhn_extra", __doc__, TABLES["svhn_extra"])
