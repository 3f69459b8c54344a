"""Checks each compiled graph while the user's program runs, and keeps the runs that go wrong."""
