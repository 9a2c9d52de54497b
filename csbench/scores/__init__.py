"""The rules of scoring: from rows to gaps, intervals, ranks and changes between runs."""
