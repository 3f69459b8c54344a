"""The types of everything that Python sends to the browser.

js/src/messages.ts is generated from this file and page_commands.py. Run `make types` after
changing either. Field names are camelCase on the wire: `has_graph` is sent as `hasGraph`.
"""

from typing import Any, Literal

import msgspec

from graphmin_widget.checks.failure import Verdict
from graphmin_widget.history.culprit import Role
from graphmin_widget.view.cells import with_cells

# Half-open ranges of positions in a list. A thousand consecutive nodes take only two numbers.
Spans = list[tuple[int, int]]
# The step of the algorithm that a line of pseudocode describes.
Beat = Literal["start", "loop", "propose", "run", "keep", "reject", "halve", "end"]
Phase = Literal[
    "starting", "ready", "working", "running", "watching", "paused", "done", "passes", "failed"
]


class Message(msgspec.Struct, frozen=True, rename="camel"):
    pass


def to_json(message: object) -> Any:
    """Converts a message to the plain dicts and lists that Jupyter can send."""
    return with_cells(msgspec.to_builtins(message))


class Size(Message, frozen=True):
    calls: int
    nodes: int


class Difference(Message, frozen=True):
    """Where a wrong result differs from the expected one."""

    place: str
    name: str
    examples: list[tuple[str, str, str]]  # index, expected, actual
    # For each patch of the tensor, its largest error from 0 to 1. If `largest_error` is empty, it
    # is the share of elements that are wrong.
    picture: list[list[float]]
    largest_error: str


class _FailureFields(Message, frozen=True):
    kind: str
    title: str
    suspects: list[str]
    difference: Difference | None


class Failure(_FailureFields, frozen=True):
    text: str


class GraphNode(Message, frozen=True):
    name: str
    op: str
    operator: str
    operands: list[str]
    spec: str
    stride: str
    statistics: str
    module: str
    source: str
    parameter: bool
    output: bool
    inner: "list[GraphNode]"  # the nodes of a subgraph, named `<this node>/<their own name>`


class CodeLine(Message, frozen=True):
    text: str
    node: str | None


class _CheckpointFields(Message, frozen=True):
    number: int
    parent: int | None
    label: str  # the file, or the line of a log, that it was read from
    confirmed: bool  # if False, `failure` comes from a log or is a placeholder
    has_graph: bool
    can_be_located: bool
    size: Size


class Checkpoint(_CheckpointFields, frozen=True):
    """A graph that the search kept."""

    nodes: list[GraphNode]
    code: list[CodeLine]
    failure: Failure


class Lesson(Message, frozen=True):
    """What teaching mode shows beside a candidate."""

    title: str
    purpose: str  # completes a sentence that starts with "To"
    lines: list[tuple[Beat, str]]
    uses_granularity: bool


class Trial(Message, frozen=True):
    """A candidate graph, described as an edit of the checkpoint `base`."""

    strategy: str
    lesson: Lesson
    granularity: int
    explanation: str
    base: int
    size: Size
    removed: Spans
    new_inputs: Spans


class _AttemptFields(Trial, frozen=True):
    index: int
    verdict: Verdict
    accepted: bool
    conclusion: str  # what follows from the verdict
    remark: str  # why a candidate that looks as if it fails does not count
    adds_nodes: bool
    was_run: bool  # False if only PyTorch's files tell of it
    after: int  # the current checkpoint once this attempt had its verdict
    seconds: float


class Attempt(_AttemptFields, frozen=True):
    """A candidate that has been run."""

    failure: Failure | None
    output: str


class HistoryRow(Message, frozen=True):
    verdict: Verdict
    nodes: int  # the size of the failing graph after this attempt
    counts: bool  # False if the attempt has a remark


class FindingDetail(Message, frozen=True):
    reason: str
    lines: list[tuple[int, str]]  # the user's, with their numbers
    line: int  # that it points at


class NodeError(Message, frozen=True):
    name: str
    error: float  # from 0 to 1
    where: str
    expected: str
    actual: str


class Details(Message, frozen=True):
    """What the page gets when it asks for `<field>/<number>`. An answer never changes."""

    checkpoint: Checkpoint
    attempt: Attempt
    code: list[CodeLine]  # an attempt's candidate
    history: list[HistoryRow]  # one page of the history
    failure: Failure  # a re-run's failure
    finding: FindingDetail  # numbered from 1
    errors: list[NodeError]  # of a checkpoint


class Answer(Message, frozen=True, omit_defaults=True):
    """The reply when the page asks for `key`. It has either a value or an error."""

    key: str
    value: Any = None
    error: str = ""


class Finding(Message, frozen=True):
    topic: str
    change: str
    verdict: Verdict


class Hunk(Message, frozen=True):
    failing: list[str]
    passing: list[str]


class NearestPassing(Message, frozen=True):
    change: str
    hunks: list[Hunk]


class Workaround(Message, frozen=True):
    advice: str
    code: str  # to paste, or empty
    seen_on: str


class ListingLine(Message, frozen=True):
    text: str
    nodes: list[str]  # that it came from
    error: str  # what the C++ compiler said about it


class Listing(Message, frozen=True):
    role: Role
    lines: list[ListingLine]


class Explanation(Message, frozen=True):
    """The contents of the Explain tab. Its texts mark code with backticks."""

    first_failing_stage: str | None
    cause: str
    findings: list[Finding]
    nearest: NearestPassing | None
    workaround: Workaround | None
    untested: int
    culprit: str  # its name in a sentence, or empty
    listings: list[Listing]
    versions: list[str]  # a sentence for each other version of torch


class Rerun(Message, frozen=True):
    checkpoint: int
    device: str
    verdict: Verdict
    failure: int | None  # the page fetches it as `failure/<number>`
    seconds: float


class Choice(Message, frozen=True):
    """The user's strategy and granularity. The search picks whichever is not set."""

    strategy: str | None
    granularity: int | None


class Flakiness(Message, frozen=True):
    """The failure showed in `failed` of `runs` runs, so a candidate gets up to `tries` runs."""

    failed: int
    runs: int
    tries: int


class CheckpointOutline(Message, frozen=True):
    number: int
    size: Size
    can_undo: bool
    largest_granularity: int


class CheckpointCard(Message, frozen=True):
    label: str
    nodes: int
    parent: int | None
    confirmed: bool
    strategy: str | None  # the strategy that produced it
    change: str  # how it differs from its parent, if it has no fewer nodes


class OtherFailure(Message, frozen=True):
    title: str
    count: int
    index: int  # the smallest attempt that failed in this way


class HistoryOutline(Message, frozen=True):
    pages: int  # the number of full pages, which are fetched separately
    recent: list[HistoryRow]


class StrategyOption(Message, frozen=True):
    name: str
    title: str
    summary: str


class DeviceOption(Message, frozen=True):
    name: str
    label: str


class SourceLine(Message, frozen=True):
    place: str  # file and line
    code: str
    nodes: list[str]


class Best(Message, frozen=True):
    """The smallest failing graph so far."""

    number: int
    size: Size
    lines: list[SourceLine]  # the user's, that its calls came from


class ProgramFinding(Message, frozen=True):
    kind: str
    title: str
    location: str
    count: int
    when: str  # such as "the 5th call of rmse"


class Program(Message, frozen=True):
    """The compiled calls of a watched program, and what was found in them."""

    name: str
    state: Literal["running", "ended"]
    coverage: str  # such as "412 calls in 2 processes, all compared"
    calls: int
    # The largest relative difference from eager mode in each group of `calls_per_error` calls.
    errors: list[float | None]
    calls_per_error: int
    failed_call: int  # 0 if there is none
    when: str  # that call, as the user knows it
    findings: list[ProgramFinding]
    shrunk: int  # the number of the finding that this search is about, from 1
    can_shrink: bool  # others too
    outcome: Literal["", "nothing_fails", "inconclusive", "error"]
    verdict: str


class Snapshot(Message, frozen=True):
    """The small summary of a run that is sent whenever anything changes."""

    revision: int
    search: int  # one widget can show several, and each has its own details
    commands: int  # how many have arrived, so that the page can tell when a click was received
    phase: Phase
    activity: str
    problem: str
    notes: list[str]
    flaky: Flakiness | None  # None if the failure is deterministic
    title: str
    original: CheckpointOutline | None
    checkpoint: CheckpointOutline | None
    best: Best | None
    program: Program | None
    pending: Trial | None
    preview: Trial | None
    latest: int | None  # the last attempt, while it still accounts for the current checkpoint
    located: list[int]  # the checkpoints that have `errors`
    pinned: list[str]
    delay: float
    others: list[OtherFailure]
    history: HistoryOutline
    queries: int
    seconds: float
    choice: Choice
    granularity: int
    strategies: list[StrategyOption]
    devices: list[DeviceOption]
    device: str
    opened: str  # the path that the run was opened from, if any
    reopen: str  # the line of Python that opens the saved run
    environment: str  # for example "recorded with torch 2.13.0"
    watching: bool  # whether another process is writing the run
    has_graph: bool  # False for a console log
    noun: str  # "graph" or "program"
    part: str  # what it is made of: "node" or "statement"
    absent_device: str  # the graph's device, if this machine does not have it
    checkpoints: list[CheckpointCard]  # indexed by checkpoint number
    reruns: list[Rerun]
    rerunning: bool
    comparing_devices: bool
    explanation: Explanation | None  # of the current checkpoint
    explaining: str  # the current activity of an explanation or a bug report, if any
    explain_problem: str


class PackedFailure(_FailureFields, frozen=True):
    text: Spans


class PackedCheckpoint(_CheckpointFields, frozen=True):
    nodes: Spans
    code: Spans
    failure: PackedFailure


class PackedAttempt(_AttemptFields, frozen=True):
    failure: PackedFailure | None
    output: Spans
    code: Spans | None


class Tables(Message, frozen=True):
    """The rows that the spans of a packed checkpoint, attempt or failure refer to."""

    nodes: list[GraphNode]
    code: list[CodeLine]
    text: list[str]


class Recording(Message, frozen=True):
    """A whole run, as it is embedded in an exported page."""

    snapshot: Snapshot  # the state of the run when it was exported
    checkpoints: list[PackedCheckpoint]
    attempts: list[PackedAttempt]
    history: list[list[HistoryRow]]
    failures: dict[int, PackedFailure]
    findings: list[FindingDetail]
    errors: dict[int, list[NodeError]]
    script: str
    tables: Tables
    has_values: bool
    is_anonymized: bool
