"""Points Inductor's on-disk caches at another folder."""

import contextlib
import inspect
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock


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
