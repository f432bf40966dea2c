"""Layers, networks, assigners and losses."""
