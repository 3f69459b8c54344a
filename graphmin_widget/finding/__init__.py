"""Finds the failure to shrink: routes propose suspects, one loop confirms them, and one judges."""
