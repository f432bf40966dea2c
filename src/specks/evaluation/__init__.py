"""Data preparation, scoring, leak checks and folds. No torch."""
