"""What becomes of `A x` before an algorithm sees it."""
