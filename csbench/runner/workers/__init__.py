"""Running solves in processes that are watched from outside, here or on a cluster."""
