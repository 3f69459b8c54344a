"""An append-only file with one JSON record per line. A half-written last line is ignored."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from graphmin_widget.errors import GraphminError
from graphmin_widget.system import signing

Record = dict[str, Any]
LONGEST_RECORD = 1 << 28
# What reading a record of the wrong form can raise.
_DAMAGE = (ValueError, TypeError, LookupError, AttributeError, RuntimeError)
_SIGNATURE = re.compile(rb',"signature":"([0-9a-f]{32})"}\r?\n')


class Journal:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._offset = self._lines = 0  # of the whole records read or written so far

    @property
    def is_empty(self) -> bool:
        return not self._lines

    def read_new(self, take: Callable[[Record, bool], None]) -> int:
        """Calls `take` on each unread record, with whether this user wrote it. Returns how many."""
        before = self._lines
        with self._path.open("rb") as file:
            file.seek(self._offset)
            while line := file.readline(LONGEST_RECORD):
                if len(line) == LONGEST_RECORD:
                    raise self._damaged(f"it is longer than {LONGEST_RECORD >> 20} MB")
                if not line.endswith(b"\n"):
                    break
                if line.strip() and not self._taken(line, take, is_last=not file.peek(1)):
                    break
                self._offset, self._lines = self._offset + len(line), self._lines + 1
        return self._lines - before

    def append(self, record: Record, signs: bool = True) -> None:
        line = json.dumps(record, separators=(",", ":"), allow_nan=False).encode()[:-1]
        line += f',"signature":"{signing.signature(line)}"}}\n'.encode() if signs else b"}\n"
        with self._path.open("ab") as file:
            if file.tell() > self._offset:
                file.truncate(self._offset)
            file.write(line)
        self._offset, self._lines = self._offset + len(line), self._lines + 1

    def _taken(self, line: bytes, take: Callable[[Record, bool], None], is_last: bool) -> bool:
        try:
            record, found = json.loads(line), _SIGNATURE.search(line, max(len(line) - 64, 0))
            record.pop("signature", None)
            is_signed = found and signing.is_signed(line[: found.start()], found[1].decode())
            take(record, bool(is_signed))
        except GraphminError:
            raise
        except _DAMAGE as error:
            if is_last and isinstance(error, json.JSONDecodeError | UnicodeDecodeError):
                return False
            raise self._damaged(f"{type(error).__name__}: {error}"[:200]) from None
        return True

    def _damaged(self, cause: str) -> GraphminError:
        return GraphminError(
            f"{self._path}, line {self._lines + 1}, is damaged ({cause}). To keep the run up to "
            "there, copy the folder and delete that line and those after it."
        )
