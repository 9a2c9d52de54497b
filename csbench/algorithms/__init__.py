"""The registry, and a module per built-in algorithm."""
