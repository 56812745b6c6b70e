"""From moments to weights: ridge, adaptive ridge and boosting."""
