"""Captures cases from the user's own code."""
