"""Every method and every MixMatch ablation on 8x8 digits with 40 labels."""

from experiments.table_runner import run_table
from mixmatch_jax.config.papers import ABLATIONS, Cell
from mixmatch_jax.methods import METHODS

CELLS = [Cell("digits", {"method": method}) for method in METHODS]
CELLS += [Cell("digits", overrides) for overrides, _ in ABLATIONS if overrides and "method" not in overrides]

if __name__ == "__main__":
    run_table("digits", __doc__, CELLS)
