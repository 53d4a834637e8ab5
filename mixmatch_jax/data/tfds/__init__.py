"""Data sets from tensorflow-datasets, decoded once into arrays."""
