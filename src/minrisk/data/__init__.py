"""From a user's table to the reductions that solvers need."""
