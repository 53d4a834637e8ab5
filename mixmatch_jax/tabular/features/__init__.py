"""From a table's columns to the network's inputs."""
