"""Where the true signal comes from. Each module here is searched for built-in ones."""
