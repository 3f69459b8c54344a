"""A hash that is the same in every process, so that a saved run can keep it."""

import hashlib


def digest(*parts: object) -> int:
    """`parts` are strings, numbers and tuples of those."""
    return int.from_bytes(hashlib.blake2b(ascii(parts).encode(), digest_size=8).digest())
