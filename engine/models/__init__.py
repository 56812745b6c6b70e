"""Lagged linear models, fitted from streaming moments."""
