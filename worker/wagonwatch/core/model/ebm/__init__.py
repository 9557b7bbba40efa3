"""Explainable boosting machines, as lookup tables."""
