"""From an experiment to stored rows: planning, isolated workers, and the store."""
