"""LSL streams and scanners, while they send."""
