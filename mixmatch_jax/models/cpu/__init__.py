"""The tuned convolution for the CPU. Nothing outside `models` imports it."""
