"""What is measured of an estimate, beside its MSE."""
