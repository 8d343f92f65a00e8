"""Drivers that run outside programs against the library."""
