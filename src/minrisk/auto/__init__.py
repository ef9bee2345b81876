"""The automatic choice of a model."""
