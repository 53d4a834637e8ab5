"""The MixMatch paper on STL-10, with 1,000 and 5,000 labels."""

from experiments.table_runner import run_table
from mixmatch_jax.config.papers import TABLES

if __name__ == "__main__":
    run_table("stl10", __doc__, TABLES["stl10"])
