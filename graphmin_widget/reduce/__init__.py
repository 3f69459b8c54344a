"""Shrinks a case: the schedules choose edits, the gate filters them, and the oracle tests them."""
