"""Word vectors to brain patterns and back, scored on words that the model never saw."""
