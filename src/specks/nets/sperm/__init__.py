"""The sperm head network of Guo et al. (2024): point, outline, pose, class.

No code or weights of EdgeSAM are used. DNet's start from the moments, the RoI's margin, PNet's two passes, flip
fusion's identity branch and the standardised colours are not in the paper.
"""
