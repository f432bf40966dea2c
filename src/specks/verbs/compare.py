"""`compare` shares its work with `evaluate`."""

from specks.verbs.evaluate import compare

__all__ = ["compare"]
