"""The train step, and everything that turns it into a run: devices, evaluation, checkpoints and logs."""
