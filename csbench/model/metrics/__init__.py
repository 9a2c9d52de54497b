"""What is measured of an estimate, beside its MSE. Each module here is searched for built-in ones."""
