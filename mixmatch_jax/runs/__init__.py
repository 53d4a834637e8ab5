"""A run's folder: its identity, checkpoints, metrics, result and lock."""
