"""Stored results: fields, their tables and setup, and a review's edits. Nothing here runs a network."""
