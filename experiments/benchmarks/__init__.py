"""What `python -m experiments.benchmark` times: this package, and its peers."""
