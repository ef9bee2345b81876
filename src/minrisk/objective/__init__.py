"""Losses, links and penalties."""
