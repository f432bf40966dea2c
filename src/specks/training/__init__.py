"""Plan, sample, train and export."""

import os

# Read as torch loads. At the default, its threads spin for so long that one other busy program stalls every step.
os.environ.setdefault("GOMP_SPINCOUNT", "3000")
