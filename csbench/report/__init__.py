"""From rows to scores, and showing them."""
