"""What is measured: priors, matrices, problems, and drawing an instance."""
