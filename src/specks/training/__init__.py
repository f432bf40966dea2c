"""Plan, sample, train and export."""
