"""What a run has done, as immutable records, and the state that they add up to."""
