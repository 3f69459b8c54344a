"""A run's history as immutable events, and the state that replaying them gives."""
