"""A run as the front end sees it. It needs no Jupyter."""

from pathlib import Path

STATIC = Path(__file__).parent / "static"
