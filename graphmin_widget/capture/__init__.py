"""Gets cases out of the user's own code."""
