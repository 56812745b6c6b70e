"""Embeddings, ratings and corpora of words."""
