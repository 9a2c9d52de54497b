"""Distributions of the signal. Each module here is searched for built-in ones."""
