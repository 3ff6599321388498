"""A seeded simulation of faults, on a virtual clock. `make simulate` runs many seeds."""
