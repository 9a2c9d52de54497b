"""What measurements say about `A x`, for algorithms and for theory."""
