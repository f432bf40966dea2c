"""The second stage for sperm heads: from a point to an outline, a pose, sizes and a class. No torch."""
