"""Converts a run to the data that the front end shows. This package does not need Jupyter."""

from pathlib import Path

STATIC = Path(__file__).parent / "static"
