"""Scores: average precision, counts and intervals."""
