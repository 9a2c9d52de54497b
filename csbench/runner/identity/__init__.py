"""What a solver is: its code, its values and what it reads. Rows are reused only under that."""
