"""The run folder, and repro scripts."""
