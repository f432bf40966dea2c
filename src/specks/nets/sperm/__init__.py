"""The sperm head network of Guo et al. (2024): point, outline, pose, class."""
