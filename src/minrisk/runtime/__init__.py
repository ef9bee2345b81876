"""Threads and compilation."""
