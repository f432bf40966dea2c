"""What people and models changed in `specks review`: the records, their SQLite file, and how they apply to labels."""

from specks.labels.edits.applied import Edits, Reviewed
from specks.labels.edits.finding import find_edits

__all__ = ["Edits", "Reviewed", "find_edits"]
