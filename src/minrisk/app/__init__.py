"""The command line: reading tables and printing. No statistics."""
