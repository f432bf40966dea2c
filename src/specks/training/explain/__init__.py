"""Grad-CAM and the spread of each detection, for any `Detector`."""
