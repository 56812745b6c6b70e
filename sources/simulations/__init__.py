"""Seeded experiments with a planted answer, for demos, examples and tests."""
