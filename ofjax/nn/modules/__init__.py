"""Layers. A module holds state and arguments, and a function in `functional` does the work."""
