"""Decoding the categories of trials, and single words."""
