"""Devices and hosts, and what passes between them."""
