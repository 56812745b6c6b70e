"""What neurill does from start to finish; the one place that wires the other packages together."""
