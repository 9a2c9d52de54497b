"""What is measured: the parts of a model, their registry, and drawing an instance from them."""
