"""Where the matrix comes from."""
