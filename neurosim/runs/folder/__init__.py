"""Runs that are stored in a folder, and resumed from it."""
