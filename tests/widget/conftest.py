import pytest


@pytest.fixture(autouse=True)
def run_folders_are_temporary(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
