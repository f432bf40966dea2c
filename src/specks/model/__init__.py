"""A model's folder: its card, its record of training, and their migration. Nothing here runs a network."""
