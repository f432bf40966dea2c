"""What is wrong with a data set: copies, leaks across splits and labels that disagree. And what it holds."""

from specks.labels.audit.checks import quick_checks
from specks.labels.audit.duplicates import Duplicate, find_duplicates

__all__ = ["Duplicate", "find_duplicates", "quick_checks"]
