"""Races between minrisk and its peers at equal accuracy. Run `python -m benchmarks --help`."""
