"""Seeded, simulated images with exact labels, for the demo and for tests."""

from specks.simulate.flotation import CLASS, PIXEL_SIZE, field, write_fields

__all__ = ["CLASS", "PIXEL_SIZE", "field", "write_fields"]
