"""Runs a case in this process: torch's global state, devices, and eager execution."""
