"""What becomes of `A x` before an algorithm sees it. Each module here is searched for built-in ones."""
