"""Folds, paths, and choosing a value on a path."""
