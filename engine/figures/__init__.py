"""Figures of results. None touches pyplot, matplotlib's settings or a file."""
