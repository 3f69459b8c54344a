"""Says what a failure needs, by changing one thing at a time."""
