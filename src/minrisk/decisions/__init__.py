"""Costs and rejection, for any classifier."""
