"""Ways to look into any model through its predictions alone. NaN is a missing value throughout."""
