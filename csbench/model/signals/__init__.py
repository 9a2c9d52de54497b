"""Where the true signal comes from."""
