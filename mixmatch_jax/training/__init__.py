"""From `train` down: the training loop, the trainer, the train step, and the update of the weights and their EMA."""
