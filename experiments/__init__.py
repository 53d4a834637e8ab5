"""Benchmarks and experiments. Run each from the repository's root, as `python -m experiments.NAME`."""
