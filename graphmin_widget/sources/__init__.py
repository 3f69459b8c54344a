"""Turns the user's code, or someone's file, into cases."""
