"""The kernels, in Numba. They work on raw memory, and trust the `Plan` that they are given."""
