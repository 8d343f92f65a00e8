"""The benchmark driver behind `make bench`."""
