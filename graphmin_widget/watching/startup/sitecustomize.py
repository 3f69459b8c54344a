"""Starts a recorder in each Python process of a watched command, once it imports torch.

Any Python may run this file, so it uses old syntax, and does nothing costly before that import.
"""

import os
import sys


def _start():
    record, version = os.environ["GRAPHMIN_RECORD"], sys.modules["torch"].__version__
    reason = "it has torch " + str(version)
    if _torch == version:
        sys.path.extend([_root] if _prefix == sys.prefix else [])
        try:
            from graphmin_widget.watching import command_recorder

            return command_recorder.start(record)
        except Exception as error:
            reason = "graphmin does not load in it (" + repr(error)[:200] + ")"
        finally:
            if _prefix == sys.prefix:
                sys.path.reverse()
                sys.path.remove(_root)
                sys.path.reverse()
    return _hooks["when_imported"]("torch._dynamo", lambda: _leave_note(record, reason))


def _leave_note(record, reason):
    try:
        with open(os.path.join(record, str(os.getpid()) + ".unwatched"), "w") as note:
            note.write(sys.executable + ", because " + reason)
    except OSError:
        return


_here = os.path.dirname(os.path.abspath(__file__))
_root = os.path.dirname(os.path.dirname(os.path.dirname(_here)))
sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _here]
if os.environ.get("GRAPHMIN_RECORD") and sys.version_info >= (3, 9):
    _torch, _, _prefix = os.environ.get("GRAPHMIN_PYTHON", "").partition(" ")
    _hooks = {"__name__": "graphmin_import_hooks"}
    with open(os.path.join(_root, "graphmin_widget", "system", "import_hooks.py")) as _file:
        exec(compile(_file.read(), _file.name, "exec"), _hooks)
    _hooks["when_imported"]("torch", _start)

# The user's own sitecustomize, or their system's, comes next on the path.
_ours = sys.modules.pop(__name__)
try:
    import sitecustomize  # noqa: F401
except ImportError as _error:
    if getattr(_error, "name", __name__) != __name__:
        raise
finally:
    sys.modules.setdefault(__name__, _ours)
