import contextlib
import os

import pytest
import torch
from torch._inductor.runtime.cache_dir_utils import cache_dir

from graphmin_widget.repro import verification
from graphmin_widget.workers import forked
from tests.script_forks import ScriptForks

with contextlib.suppress(ImportError):  # `make test-gpu` works without it
    from hypothesis import settings

    settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
    settings.load_profile("seeded")
# Inductor would set this in mid-session, and a changed environment starts another server.
os.environ["TORCHINDUCTOR_CACHE_DIR"] = cache_dir()
# Runs are signed with a key of the tests, and not with that of whoever runs them.
os.environ.setdefault("GRAPHMIN_KEY_FILE", f"{cache_dir()}/graphmin-test-key")
# A fork imports the test's module to find its backend, and would import these each time.
forked.SAFE_TO_PRELOAD += ("pytest", "_pytest.", "hypothesis")


def pytest_collection_modifyitems(items):
    for item in items:
        if "cuda" in item.keywords and not torch.cuda.is_available():
            item.add_marker(pytest.mark.skip(reason="no CUDA device"))


@pytest.fixture(autouse=True)
def _own_folder_and_seed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def _script_forks():
    with contextlib.closing(ScriptForks()) as forks:
        yield forks


@pytest.fixture
def scripts_in_forks(_script_forks, monkeypatch):
    """Verifies scripts in a fresh fork, where the product would start a new interpreter."""
    monkeypatch.setattr(verification, "in_new_interpreter", _script_forks.run)


@pytest.fixture(scope="session")
def _keepers():
    pools = []
    yield pools
    for pool in pools:
        pool.close()


@pytest.fixture
def warm_server(_keepers):
    """Keeps one server alive between tests, as a notebook with an open widget does."""
    # A new pool each time, since torch changes the environment, and the server has to match it.
    _keepers.append(forked.Forked(1, None))
    _keepers[-1].warm_up(inductor=False)
    if len(_keepers) > 1:
        _keepers.pop(0).close()
