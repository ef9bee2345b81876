"""Honest assessment of any estimator."""
