"""Learn to find and name objects from a few examples, by refitting linear layers. No torch."""
