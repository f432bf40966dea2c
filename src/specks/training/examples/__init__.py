"""Few-shot learning: find and name objects from a few examples, by refitting linear layers. No torch."""
