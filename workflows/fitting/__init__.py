"""Fitting whole recordings: one subject or a study, here or on a cluster."""
