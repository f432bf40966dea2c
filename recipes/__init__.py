"""What makes the bundled general networks again. It runs from a checkout, and is no part of the installed package."""
