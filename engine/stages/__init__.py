"""Stages: the streaming operations that a pipeline applies to its streams."""
