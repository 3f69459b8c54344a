"""Puts text into Markdown so that it stays text."""

import re


def fenced(text: str, language: str = "") -> str:
    """A code block that nothing in `text` can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def as_code(text: str) -> str:
    """Returns inline code that nothing in `text` can close."""
    return f"`{' '.join(text.replace('`', ' ').split())}`"
