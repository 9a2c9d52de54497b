"""The ways to hold a matrix, and to multiply by it: dense, packed, sparse, banded, lazy."""
