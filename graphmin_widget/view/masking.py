"""Removes tensor values from an exported replay, so that it does not leak private data.

A number is kept only if it is known to be something else, such as a size or a line number.
"""

import re
from collections.abc import Callable

from msgspec import structs

from graphmin_widget.checks.echoes import HIDDEN, QUOTED, for_sharing
from graphmin_widget.view import messages
from graphmin_widget.view.private_text import PrivateText
from graphmin_widget.view.provenance import (
    NUMBER,
    SHAPE,
    SOURCE,
    Provenance,
    places_for_sizes,
    split_source,
)

_SCRIPT_NOTE = (
    "# Tensor values were left out of this copy, with any number that may have come from one.\n"
    "# 1.0, 0 and False stand in for them. It has not been run in this form, and may not fail.\n"
)
_STRING = re.compile(rf'(?P<file>File "[^"]*")|{QUOTED}')
_NUMBER = re.compile(NUMBER)
_ELEMENT = re.compile(rf'{NUMBER}|\b(?:True|False|nan|inf)\b(?!")|float\("-?\w+"\)')
# Matches a tensor literal up to the end of its elements, for example up to `dtype=`.
_TENSOR = re.compile(
    rf"(?:Tensor|(?:\b|_)(?:tensor|array|asarray))\("
    rf"(?:[\s\[\](),.+]|complex|j\b|{_ELEMENT.pattern}|-)*+"
)
_LIST = rf"\[\s*(?:(?:{_ELEMENT.pattern})[\s,.]*+){{2,}}+\]"
_IN_A_SPEC = re.compile(f"(?P<shape>{SHAPE})|{_ELEMENT.pattern}")

_PLACES = (
    r"\bline \d+|\.(?:py|cpp|cu|h|hpp)(?::\d+)+",
    r"\bat \[[\d, ]*\](?=: expected )|\bfirst at \[[\d, ]*\]",
    r"\b\d+ (?:of \d+ )?(?:nodes|inputs|operands|calls|runs|characters)\b",
)
_SHAPES = (SHAPE, r"\b(?:[sS]izes?|shape|strides?|ranges)[ =(']{1,2}\[[\d, ]*\]")
_IN_PROSE = re.compile(
    rf"{'|'.join(_PLACES)}|(?P<count>\b\d+ of \d+ elements\b)|(?P<shape>{'|'.join(_SHAPES)})"
    rf"|(?P<list>{_LIST})|(?P<number>{NUMBER}|(?<=[a-zA-Z_])\d+\.\d++(?![\w.+-]*[/\\]|\.\w))"
)
_COMPARED = re.compile(r"(?<=\]: expected )\S+, got \S+|(?<=differ, by up to )\S+")
_RESIZING = re.compile(r"Shrink dimensions of \d+ to \d+\.|(?:Sizes: )?\d+ as \d+\.?")

_WITH_SIZES = {
    "anywhere": re.compile(".+"),
    "lists": re.compile(r"\[[-\d, ]*\]|(?<!\w)\(-?\d+,[-\d, ]*\)"),
    "index": re.compile(r"(?<=\w)\[[^\[\]]*\]"),
    "nowhere": re.compile("(?!)"),
}
# Lines of a script that are not the graph's.
_SETTING = re.compile(r"torch\.[\w.]+ = |.*\b(?:torch\.compile|dump_traceback_later|in range)\(")
_SCALAR_INPUT = re.compile(r"\s*\w+ = (?:[-\d(\[{]|complex\(|[\w.]+\.DynamicInt\()")
_LAYOUT = re.compile(r"\s*\w+ = .*\.(?:randn|ones|zeros|as_strided)\(")
_TOLERANCES = re.compile(r"(?P<start>\s*actual, expected, rtol=\S+ atol=)[^,]+")

Replace = Callable[[re.Match[str]], str]


class Mask:
    def __init__(
        self, known: Provenance, code: list[messages.CodeLine], private: PrivateText | None = None
    ) -> None:
        """`code` has every graph's lines, which identifies the graph's lines within a script."""
        self._known, self._private = known, private or PrivateText()
        self._lines = {line.text.strip(): line for line in reversed(code)}

    def prose(self, text: str) -> str:
        def masked(found: re.Match[str]) -> str:
            if found["list"]:
                is_shape = found[0] in self._known.shapes
                return found[0] if is_shape else _ELEMENT.sub(HIDDEN, found[0])
            if found["number"]:
                return found[0] if self._known.is_size(found[0]) else HIDDEN
            if found["shape"] or (found["count"] and self._known.hides_sizes):
                return self._sizes(found[0])
            return found[0]

        text = _COMPARED.sub(lambda found: _ELEMENT.sub(HIDDEN, found[0]), text)
        text = self._private.message(for_sharing(text))
        return _IN_PROSE.sub(masked, _without_literals(text))

    def sentence(self, text: str) -> str:
        """Masks the description of an edit, which may name a size that no checkpoint has."""
        is_safe = _RESIZING.fullmatch(text) and not self._known.hides_sizes
        return text if is_safe else self.prose(self._private.sentence(text))

    def snapshot(self, snapshot: messages.Snapshot) -> messages.Snapshot:
        """Masks the fields that can quote an error message."""
        return structs.replace(
            snapshot,
            title=self.prose(snapshot.title),
            problem=self.prose(snapshot.problem),
            best=self._best(snapshot.best) if snapshot.best else None,
            program=snapshot.program and self._program(snapshot.program),
            notes=[self.prose(note) for note in snapshot.notes],
            others=[structs.replace(o, title=self.prose(o.title)) for o in snapshot.others],
            explanation=self._explanation(snapshot.explanation) if snapshot.explanation else None,
        )

    def code(self, line: messages.CodeLine) -> messages.CodeLine:
        line = structs.replace(line, text=self._private.statement(line.text))
        return messages.CodeLine(self._statement(line, _hidden), line.node)

    def script(self, text: str) -> str:
        """Masks a script and keeps it valid Python. Its opening comments quote the failure."""
        head = re.match(r"(?:#.*\n)*", text)
        assert head
        body = _without_literals(text[head.end() :], _stand_in)
        body = "\n".join(map(self._script_line, body.split("\n")))
        note = "" if body == text[head.end() :] else _SCRIPT_NOTE
        return self.prose(head[0]) + note + body

    def node(self, node: messages.GraphNode) -> messages.GraphNode:
        spec = _IN_A_SPEC.sub(lambda n: self._sizes(n[0]) if n["shape"] else HIDDEN, node.spec)
        return structs.replace(
            node,
            spec=spec,
            stride=self._sizes(node.stride),
            statistics="",
            source=self._source(node.source),
            inner=[self.node(inner) for inner in node.inner],
        )

    def failure(self, failure: messages.Failure) -> messages.Failure:
        if difference := failure.difference:
            largest = HIDDEN if difference.largest_error else ""
            difference = structs.replace(difference, examples=[], largest_error=largest)
        return structs.replace(
            failure,
            title=self.prose(failure.title),
            text=self.prose(failure.text),
            difference=difference,
        )

    def finding(self, finding: messages.FindingDetail) -> messages.FindingDetail:
        """The lines around it, and Dynamo's reason, can quote any string of the program."""
        lines = [
            (n, self._private.numbers(_without_literals(_without_strings(text))))
            for n, text in finding.lines
        ]
        return messages.FindingDetail(
            self.prose(_without_strings(finding.reason)), lines, finding.line
        )

    def node_error(self, error: messages.NodeError) -> messages.NodeError:
        return structs.replace(error, expected=HIDDEN, actual=HIDDEN)

    def _program(self, program: messages.Program) -> messages.Program:
        titles = (self.prose(_without_strings(each.title)) for each in program.findings)
        findings = [
            structs.replace(f, title=t) for f, t in zip(program.findings, titles, strict=True)
        ]
        return structs.replace(program, findings=findings)

    def _best(self, best: messages.Best) -> messages.Best:
        lines = [
            structs.replace(
                line, code=self._source(f"{line.place}:{line.code}")[len(line.place) + 1 :]
            )
            for line in best.lines
        ]
        return structs.replace(best, lines=lines)

    def _explanation(self, explanation: messages.Explanation) -> messages.Explanation:
        """Of the findings, only those about sizes need masking."""
        findings = [
            structs.replace(finding, change=self.sentence(finding.change))
            if finding.topic == "sizes"
            else finding
            for finding in explanation.findings
        ]
        if nearest := explanation.nearest:
            hunks = [
                messages.Hunk(
                    failing=list(map(self._listed, hunk.failing)),
                    passing=list(map(self._listed, hunk.passing)),
                )
                for hunk in nearest.hunks
            ]
            nearest = messages.NearestPassing(self.sentence(nearest.change), hunks)
        listings = [
            structs.replace(listing, lines=list(map(self._compilers_line, listing.lines)))
            for listing in explanation.listings
        ]
        versions = [
            self.prose(sentence) if "differently" in sentence else sentence
            for sentence in explanation.versions
        ]
        return structs.replace(
            explanation,
            cause=self._private.message(explanation.cause),
            findings=findings,
            nearest=nearest,
            listings=listings,
            versions=versions,
        )

    def _compilers_line(self, line: messages.ListingLine) -> messages.ListingLine:
        """The compiler folds the graph's constants into new ones."""

        def masked(found: re.Match[str]) -> str:
            is_safe = self._known.is_size(found[0]) or self._is_written(found[0], None)
            return found[0] if is_safe else HIDDEN

        return messages.ListingLine(
            _NUMBER.sub(masked, line.text), line.nodes, self.prose(line.error)
        )

    def _statement(self, line: messages.CodeLine, replace: Replace) -> str:
        text, known = _without_literals(line.text, replace), self._known
        if not _NUMBER.search(text):
            return text
        node = known.node_of(line)
        places = _WITH_SIZES[places_for_sizes(node.operator) if node else "nowhere"]
        with_sizes = {index for found in places.finditer(text) for index in range(*found.span())}
        read = known.read_by(node) if node else set()

        def masked(found: re.Match[str]) -> str:
            number = found[0]
            is_size = found.start() in with_sizes and known.is_size(number) and number not in read
            return number if is_size or self._is_written(number, node) else replace(found)

        return _NUMBER.sub(masked, text)

    def _is_written(self, number: str, node: messages.GraphNode | None) -> bool:
        return self._known.is_written(number, node) and self._private.may_show(number)

    def _listed(self, text: str) -> str:
        """Masks a line of an explanation's code, whose comments describe inputs and settings."""
        if text.startswith(("#", HIDDEN)):
            return self.prose(text) if self._known.hides_sizes else text
        return self._statement(self._line(text) or messages.CodeLine(text, None), _hidden)

    def _script_line(self, text: str) -> str:
        known = self._known
        if line := self._line(text):
            return self._statement(line, _stand_in)
        if found := _TOLERANCES.match(text):  # `atol` is scaled by the largest element
            return f"{found['start']}0{text[found.end() :]}"
        if _SCALAR_INPUT.match(text):
            return _NUMBER.sub(_stand_in, text)
        if _SETTING.match(text):
            return text
        is_layout = _LAYOUT.match(text) and not known.hides_sizes

        def masked(found: re.Match[str]) -> str:
            is_size = known.is_size(found[0]) or (is_layout and found[0].isdigit())
            return found[0] if is_size or self._is_written(found[0], None) else _stand_in(found)

        return _NUMBER.sub(masked, text)

    def _line(self, text: str) -> messages.CodeLine | None:
        line = self._lines.get(text.strip())
        return messages.CodeLine(text, line.node) if line else None

    def _sizes(self, text: str) -> str:
        return _NUMBER.sub(lambda n: n[0] if self._known.is_size(n[0]) else HIDDEN, text)

    def _source(self, source: str) -> str:
        written, generated = split_source(source)
        if found := SOURCE.match(written):
            written = found["place"] + self._private.source_line(found["code"])
        return _without_literals(written) + _NUMBER.sub(HIDDEN, generated)


def _without_strings(text: str) -> str:
    return _STRING.sub(lambda found: found["file"] or f"'{HIDDEN}'", text)


def _hidden(_element: re.Match[str]) -> str:
    return HIDDEN


def _stand_in(element: re.Match[str]) -> str:
    if element[0] in ("True", "False"):
        return "False"
    return "0" if element[0].lstrip("-").isdigit() else "1.0"


def _without_literals(text: str, replace: Replace = _hidden) -> str:
    return _TENSOR.sub(lambda found: _ELEMENT.sub(replace, found[0]), text)
