"""Signs what this user saves, so that their own runs open without being asked to trust them."""

import contextlib
import hmac
import os
import secrets
import tempfile
from pathlib import Path

_KEY_BYTES = 32
_for_this_process = secrets.token_bytes(_KEY_BYTES)


def signature(content: bytes) -> str:
    return hmac.new(_key(), content, "sha256").hexdigest()[:32]


def is_signed(content: bytes, claimed: str) -> bool:
    return hmac.compare_digest(signature(content), claimed)


def key_file() -> Path:
    if given := os.environ.get("GRAPHMIN_KEY_FILE"):
        return Path(given)
    data = os.environ.get("XDG_DATA_HOME") or Path("~/.local/share").expanduser()
    return Path(data, "graphmin", "key")


def _key() -> bytes:
    """With no home folder for a key, a run is trusted only by the process that wrote it."""
    with contextlib.suppress(OSError, RuntimeError):
        file = key_file()
        if not file.exists():
            file.parent.mkdir(parents=True, exist_ok=True)
            with (
                tempfile.NamedTemporaryFile(dir=file.parent, buffering=0) as new,  # owner only
                contextlib.suppress(FileExistsError),
            ):
                new.write(secrets.token_bytes(_KEY_BYTES))
                os.link(new.name, file)
        if len(key := file.read_bytes()) == _KEY_BYTES:
            return key
    return _for_this_process
