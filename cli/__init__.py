"""The commands and pipeline files: the one place that wires the other packages together."""
