"""Covariances and summaries."""
