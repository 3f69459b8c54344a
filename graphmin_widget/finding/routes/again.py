"""Proposes the graphs that passed a few more times, in case the failure is flaky."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

from graphmin_widget.finding.inquiry import Inquiry
from graphmin_widget.finding.routes import eager
from graphmin_widget.finding.suspect import Suspect
from graphmin_widget.finding.tried import Passed
from graphmin_widget.reduce.flakiness import SECONDS_BEFORE_GIVING_UP, TRIES_BEFORE_GIVING_UP


def propose(inquiry: Inquiry) -> Iterator[Suspect]:
    passed, totals = inquiry.all(Passed), inquiry.oracle.totals
    cheap = [each.suspect for each in passed if each.seconds < SECONDS_BEFORE_GIVING_UP]
    start, label = totals.seconds, "It passed; trying again, in case the failure is flaky"
    # A trace is of the same model as Dynamo's graphs, so it has had one of their tries.
    traces = [
        suspect
        for suspect in cheap[1:][-1:]
        if eager.needs_no_compiler(inquiry) and inquiry.lead.call
    ]
    repeats = range(1 + len(traces), TRIES_BEFORE_GIVING_UP)
    for repeat, suspect in itertools.product(repeats, cheap[: len(cheap) - len(traces)]):
        if totals.seconds - start > SECONDS_BEFORE_GIVING_UP:
            return
        yield replace(suspect, label=label, repeat=repeat)
