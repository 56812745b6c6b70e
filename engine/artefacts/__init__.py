"""Finding movements, pops, blinks, jumps and dropouts, and keeping them from the model."""
