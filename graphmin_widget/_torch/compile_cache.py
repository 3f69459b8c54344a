"""Finds Inductor's on-disk caches, and points them at another folder."""

import contextlib
import getpass
import inspect
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock


def default_folder() -> Path:
    """Precompiled headers are always here. Asking Inductor would import it, which takes seconds."""
    user = f"uid_{os.getuid()}"
    with contextlib.suppress(KeyError, OSError):
        user = re.sub(r'[\\/:*?"<>|]', "_", getpass.getuser())
    return Path(tempfile.gettempdir(), f"torchinductor_{user}")


def folders() -> list[Path]:
    """Where compilers keep what they have built."""
    names = ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "CUDA_CACHE_PATH")
    given = (Path(os.environ[name]).absolute() for name in names if os.environ.get(name))
    return [default_folder(), *given]


@contextlib.contextmanager
def redirected_to(folder: Path) -> Iterator[None]:
    from torch._inductor import codecache
    from torch._inductor.runtime.cache_dir_utils import temporary_cache_dir

    # Precompiled headers live outside TORCHINDUCTOR_CACHE_DIR, and their paths are memoized.
    headers: dict[str, Any] = {
        "_HEADER_DIR": str(folder / "headers"),
        "_HEADER_LOCK_DIR": str(folder / "headers" / "locks"),
        "_precompile_header": inspect.unwrap(codecache._precompile_header),
    }
    with temporary_cache_dir(str(folder)), mock.patch.multiple(codecache, **headers):
        yield
