"""The mixup paper's pre-activation ResNet-18 on CIFAR-10 and CIFAR-100, with and without mixup."""

from experiments.table_runner import run_table
from mixmatch_jax.config.papers import TABLES

if __name__ == "__main__":
    run_table("mixup", __doc__, TABLES["mixup"])
