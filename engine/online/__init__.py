"""Predicting, scoring and learning while the data arrive. No threads and no wall clock."""
