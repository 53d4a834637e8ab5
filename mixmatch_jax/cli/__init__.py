"""The `mixmatch` program: one thin file for each command."""
