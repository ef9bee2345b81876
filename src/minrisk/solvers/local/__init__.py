"""Polynomials fitted to the rows near a point, with tricube weights. Points are arrays of axes by rows."""
