"""Tells PyTorch's files from other ones, without importing the readers."""

import os
import re
from pathlib import Path

from graphmin_widget.errors import GraphminError
from graphmin_widget.importers import limits

LAUNCHER, REPRO, RUNNABLE = "minifier_launcher.py", "repro.py", "fx_graph_runnable.py"
READABLE = "fx_graph_readable.py"  # lies beside a runnable graph, and has the code of its subgraphs
CHECKPOINT = re.compile(r"(\d+|minified_\d+_nodes)\.py")
_DEEPEST_FOLDER = 6
_NEVER_SEARCHED = ("storages", "__pycache__", "site-packages", "node_modules")

# Text that torch's templates contain and that people do not write by hand.
_TEMPLATE = (
    "def load_args(reader)",
    "import run_repro",
    "isolate_fails_code_str = ",
    "config.load_config(b",
    "class <lambda>(",
    "os.environ.pop('TORCHDYNAMO_REPRO_AFTER'",
)
_GRAPH_CLASS = re.compile(r"class (Repro|GraphModule)\((torch\.)?(nn\.)?Module\)")
_FX_CODE = re.compile(r";\s{1,2}\w+ = (\w+ = )*+None|\brand_strided\(")
_FENCED = re.compile(r"^[> \t]*(```|~~~)", re.MULTILINE)
_NEAR = limits.MIB  # how much text after the class is searched


def text_of(path: Path) -> str:
    try:
        if not path.is_file():
            raise GraphminError(f"There is no file {path}. Check the path.")
        if path.stat().st_size > limits.LARGEST_FILE:
            limit = limits.LARGEST_FILE >> 20
            raise GraphminError(f"Cannot read {path}: it is over the limit of {limit} MiB.")
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise GraphminError(f"Cannot read {path}: {error.strerror}.") from None
    if text.count("\n") > limits.MOST_LINES:
        raise GraphminError(
            f"Cannot read {path}: it is over the limit of {limits.MOST_LINES:,} lines. "
            "Keep only the script, or the log of one minifier run."
        )
    return text


def is_script(text: str) -> bool:
    """People call their own modules `Repro` too, and then compile them themselves."""
    if any(words in text for words in _TEMPLATE):
        return True
    if not (found := _GRAPH_CLASS.search(text)):
        return False
    near = text[max(found.start() - _NEAR, 0) : found.end() + _NEAR]
    return "torch.compile" not in text or bool(_FX_CODE.search(near) or _FENCED.search(near))


def has_pytorchs_name(path: Path) -> bool:
    if CHECKPOINT.fullmatch(path.name):
        return path.name.startswith("minified") or path.absolute().parent.name == "checkpoints"
    return path.name in (LAUNCHER, RUNNABLE)


def scripts_in(folder: Path) -> list[Path]:
    """The files that are named as PyTorch names its scripts."""
    found: list[Path] = []
    for parent, children, files in os.walk(folder):
        here = Path(parent)
        is_deepest = len(here.relative_to(folder).parts) >= _DEEPEST_FOLDER
        searched = (c for c in children if c[0] != "." and c not in _NEVER_SEARCHED)
        children[:] = [] if is_deepest else searched
        named = (f for f in files if f in (LAUNCHER, REPRO, RUNNABLE) or CHECKPOINT.fullmatch(f))
        found += [here / name for name in named]
    return found
