"""Audit a data set: its counts, near-duplicates, leaks across splits and labels that disagree."""

from specks.labels.audit.checks import quick_checks
from specks.labels.audit.duplicates import Duplicate, find_duplicates

__all__ = ["Duplicate", "find_duplicates", "quick_checks"]
