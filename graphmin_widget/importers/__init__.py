"""Reads PyTorch's repro scripts, debug folders, logs and archives without running them."""

from pathlib import Path

from graphmin_widget.errors import GraphminError
from graphmin_widget.importers import kinds
from graphmin_widget.importers.reading import Reading, Step


def read(path: Path, trust: bool = False) -> Reading:
    """`trust` matters only for a .pt2 archive."""
    # The readers are loaded only when there is something to read.
    from graphmin_widget.importers import folder, log, pt2, script, storages

    if path.is_dir():
        return folder.read_folder(path)
    if path.is_file() and path.suffix.lower() == ".pt2":
        return pt2.read(path, trust)
    text = kinds.text_of(path)
    if _is_log(text):
        return log.read(text)
    found = script.read_script(path, text, storages.Storages())
    return Reading((Step(path.name, found.case),), found.check, found.notes)


def recognises(path: Path) -> bool:
    """True for PyTorch's scripts and logs, even broken ones, and False for the user's own."""
    if kinds.has_pytorchs_name(path):
        return True
    try:
        text = kinds.text_of(path)
    except GraphminError:
        return True  # never run a file that could not be inspected
    return "\0" in text or kinds.is_script(text) or _is_log(text)


def _is_log(text: str) -> bool:
    """If a file holds both a script and a log, the script is read."""
    from graphmin_widget.importers import log

    return not kinds.is_script(text) and log.is_log(text)
