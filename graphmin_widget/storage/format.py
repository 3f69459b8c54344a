"""The saved format: its number, and the tag under which each kind of record is written.

Tags, field names and defaults are all part of the format, and tests/storage/test_format.py pins
them. To change one, raise `FORMAT` and add a step to `migrations.py`.
"""

from graphmin_widget.case.case import Case, Size
from graphmin_widget.case.edit import Edit
from graphmin_widget.case.functions import Function
from graphmin_widget.case.graph import Facts, Graph, Mode, Node, Ran, Ref, Statistics
from graphmin_widget.case.settings import Launch, Settings
from graphmin_widget.case.specs import OtherSpec, TensorSpec
from graphmin_widget.case.statements import Statements
from graphmin_widget.case.values import DynamicInt, ExportDim, ObjectValue, TensorValue
from graphmin_widget.checks.check import Check
from graphmin_widget.checks.failure import Difference, Failure
from graphmin_widget.checks.node_errors import NodeError
from graphmin_widget.checks.rate import Rate
from graphmin_widget.history.attempts import RunConditions
from graphmin_widget.history.culprit import Culprit, Listing, ListingLine
from graphmin_widget.history.evidence import Evidence
from graphmin_widget.history.explanation import (
    Experiment,
    Explanation,
    NearestPassing,
    OnVersion,
    Workaround,
)
from graphmin_widget.history.schedule_state import ScheduleState
from graphmin_widget.history.state import (
    Explained,
    Finished,
    Located,
    Measured,
    Moved,
    Pinned,
    Reached,
    Tried,
)
from graphmin_widget.history.watched import Finding, Moment, Watched

FORMAT = 3

EVENTS: dict[str, type] = {
    "reached": Reached,
    "tried": Tried,
    "moved": Moved,
    "pinned": Pinned,
    "measured": Measured,
    "explained": Explained,
    "located": Located,
    "finished": Finished,
}
# These are written field by field, without the fields that are at their defaults.
STRUCTURES: dict[str, type] = {
    "Graph": Graph,
    "Statements": Statements,
    "Node": Node,
    "Ref": Ref,
    "Mode": Mode,
    "Facts": Facts,
    "Ran": Ran,
    "Statistics": Statistics,
    "Function": Function,
    "TensorSpec": TensorSpec,
    "OtherSpec": OtherSpec,
    "TensorValue": TensorValue,
    "ExportDim": ExportDim,
    "DynamicInt": DynamicInt,
    "ObjectValue": ObjectValue,
    "Settings": Settings,
    "Size": Size,
    "Edit": Edit,
    "Check": Check,
    "Failure": Failure,
    "Difference": Difference,
    "NodeError": NodeError,
    "Rate": Rate,
    "ScheduleState": ScheduleState,
    "RunConditions": RunConditions,
    "Explanation": Explanation,
    "Finding": Experiment,
    "NearestPassing": NearestPassing,
    "Workaround": Workaround,
    "Culprit": Culprit,
    "Listing": Listing,
    "ListingLine": ListingLine,
    "OnVersion": OnVersion,
    "Watched": Watched,
    "Moment": Moment,
    "ProgramFinding": Finding,
    "Evidence": Evidence,
    "Case": Case,
    "Launch": Launch,
}
TAGS = {kind: tag for tag, kind in (EVENTS | STRUCTURES).items()}
