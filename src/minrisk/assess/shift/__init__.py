"""Whether new rows come from the distribution of the training rows."""
