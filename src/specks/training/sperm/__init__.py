"""Training for `--arch sperm-head`: three phases for the head network, and a `lite` detector to find the heads."""
