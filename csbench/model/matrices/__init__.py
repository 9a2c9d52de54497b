"""Where the matrix comes from. Each module here is searched for built-in ones."""
