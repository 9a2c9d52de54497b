"""Large-system theory: the bounds, and what BP and the LASSO are predicted to reach."""
