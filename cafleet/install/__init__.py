"""`setup` and `doctor`."""
