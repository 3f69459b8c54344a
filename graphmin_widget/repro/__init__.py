"""Writes a case as a script, and checks that the script fails in the same way."""
