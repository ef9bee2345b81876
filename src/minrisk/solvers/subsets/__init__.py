"""Searches for the columns that fit best: exact, stepwise and stagewise."""
