"""Errors, atomic files, progress and processes."""
