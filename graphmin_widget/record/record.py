"""The record of a whole program, added up over its processes. Every verdict is computed from it."""

import contextlib
import itertools
import os
import shutil
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from graphmin_widget.history.watched import Finding, Watched, counted
from graphmin_widget.record import coverage
from graphmin_widget.record.events import Ended, Exited, Launched, Seen
from graphmin_widget.record.process import ProcessRecord

Kind = TypeVar("Kind")


@dataclass(frozen=True, eq=False)
class Entry:
    """A finding of the whole program, with the first process that saw it."""

    finding: Finding
    seen: Seen
    process: ProcessRecord


class Record:
    def __init__(self, folder: Path, is_trusted: bool = False, *own: ProcessRecord) -> None:
        """`own` is what this process is writing, which holds live objects as well."""
        self.folder, self._is_trusted = folder, is_trusted
        self._processes = {each.folder.name: each for each in own}
        self.unwatched: list[str] = []  # the Pythons that compiled something unseen, and why
        self.refresh()

    def refresh(self) -> None:
        for journal in self.folder.glob("*/journal.jsonl"):
            if journal.parent.name not in self._processes:
                process = ProcessRecord(journal.parent, self._is_trusted)
                self._processes = self._processes | {journal.parent.name: process}
        for process in self._processes.values():
            process.refresh()
        notes = (note.read_text(errors="replace") for note in self.folder.glob("*.unwatched"))
        self.unwatched = sorted(set(notes))

    @property
    def processes(self) -> list[ProcessRecord]:
        """Those that compiled or exported something."""
        return [each for each in self._processes.values() if each.coverage.calls]

    @property
    def everyone(self) -> list[ProcessRecord]:
        return list(self._processes.values())

    def last(self, kind: type[Kind]) -> Kind | None:
        return next(filter(None, (process.last(kind) for process in self.everyone)), None)

    @property
    def has_ended(self) -> bool:
        return bool(self.last(Exited) if self.last(Launched) else self.last(Ended))

    @property
    def device(self) -> str:
        """Where the first failure was seen, or else where the program ran."""
        processes = [*(entry.process for entry in self.entries()), *self.processes]
        return next((p.coverage.device for p in processes if p.coverage.device != "cpu"), "cpu")

    def entries(self, doubtful: bool = False) -> list[Entry]:
        """In the order in which they first happened. Findings are numbered without the doubtful."""
        sightings = [(seen, each) for each in self.everyone for seen in each.all(Seen)]
        merged: dict[str, Entry] = {}
        has_several = len(self.processes) > 1
        for seen, process in sorted(sightings, key=lambda pair: pair[0].time):
            if seen.is_doubtful != doubtful:
                continue
            moment = seen.finding.moment
            label = moment.process or (f"process {process.started.pid}" if has_several else "")
            first = replace(seen.finding, count=0, moment=replace(moment, process=label))
            entry = merged.get(seen.key) or Entry(first, seen, process)
            count = entry.finding.count + 1 + process.coverage.repeats.get(seen.key, 0)
            labels = tuple(sorted({*entry.finding.processes, label} - {""}))
            finding = replace(entry.finding, count=count, processes=labels)
            merged[seen.key] = replace(entry, finding=finding)
        return list(merged.values())

    def watched(self) -> Watched:
        parts = [process.coverage for process in self.everyone]
        per_error = max((each.calls_per_error for each in parts), default=1)
        series = (coverage.grouped(c.errors, per_error // c.calls_per_error) for c in parts)
        reasons = sum((Counter(each.unchecked) for each in parts), Counter[str]())
        totals = "calls graphs forward_runs backward_runs uncompiled_calls unchecked_calls exports"
        sums: dict[str, Any] = {n: sum(getattr(each, n) for each in parts) for n in totals.split()}
        return Watched(
            **sums,
            errors=tuple(map(coverage.largest, itertools.zip_longest(*series))),
            calls_per_error=per_error,
            unchecked=(
                *(f"{why} ({counted(n, 'time')})" for why, n in reasons.items()),
                *(f"what was compiled by {note}" for note in self.unwatched),
            ),
            rounding=_rounding(parts),
            findings=tuple(entry.finding for entry in self.entries()),
            processes=len(self.processes),
        )

    def copy_to(self, folder: Path) -> None:
        """Tensors never change, so the copy shares their files where it can."""

        def copy(source: str, target: str) -> None:
            with contextlib.suppress(OSError):
                if Path(source).parent.name == "tensors":
                    return os.link(source, target)
            shutil.copyfile(source, target)
            return None

        if self.folder.is_dir() and not folder.exists():
            shutil.copytree(self.folder, folder, copy_function=copy)


def _rounding(parts: list[coverage.Coverage]) -> str:
    worst: dict[str, list[float]] = {}
    flips = coverage.Coverage()
    for part in parts:
        worst |= {place: max(f, worst.get(place, f)) for place, f in part.rounding.items()}
        for what, counts in part.flips.items():
            flips.count_flips(what, *counts)
    texts = [
        f"{place} differ by {largest:.2g} where they are typically {typical:.2g}"
        for place, (_, largest, typical) in worst.items()
        if largest
    ]
    texts += [f"{n:,} of {total:,} {what} flip" for what, (n, total) in flips.flips.items() if n]
    return "; ".join(texts)
