"""What a fit gives: the model with its scores, an excerpt of the data, and the verdict."""
