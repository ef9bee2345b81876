"""One function per figure, from arrays and labels."""
