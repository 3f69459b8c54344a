"""Finds out what a failure needs, by changing one thing at a time, and writes the bug report."""
