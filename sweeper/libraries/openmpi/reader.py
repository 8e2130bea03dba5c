"""Reads Open MPI's rules files, classic and JSON, as it does, but names the mistakes that it would pass over."""

import logging
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from simcore.algorithms.registry import lookup
from simcore.errors import InputError, suggestion, unknown
from simcore.labels import Label
from sweeper.inputs import values
from sweeper.inputs.errors import blamed, check_version
from sweeper.inputs.wording import count
from sweeper.libraries.openmpi.algorithms import ALGORITHMS, COLLECTIVES, MEASURES, json_names, names, tuned
from sweeper.libraries.table import ENDLESS, Rule, Span, Table

log = logging.getLogger(__name__)

HEADER = "rule-file-version-2"
_DROPPED = "Open MPI would drop the whole file without a word"
_NUMBER = re.compile(r"0[xX][0-9a-fA-F]{1,15}|0[0-7]{0,20}|[1-9][0-9]{0,17}")
_BLOCK_KEYS = ("comm_size_min", "comm_size_max", "comm_rank_distribution", "rules")
_PARAMETER_KEYS = ("faninout", "seg_size", "reqs")
_RULE_KEYS = ("msg_size_min", "msg_size_max", "alg", *_PARAMETER_KEYS)
_LAYOUTS = ("any", "one-per-node", "single-node")
_KEYS_NAMED = 5


class Line(NamedTuple):
    """One rule of a file, in the order of the classic columns."""

    size: int
    algorithm: int = 0
    faninout: int = 0
    segsize: int = 0
    requests: int = 0


class Block(NamedTuple):
    ranks: int
    lines: tuple[Line, ...]
    written_at: tuple[int, int] = (0, 0)  # Where the text has `ranks`.
    sizes_at: tuple[tuple[int, int], ...] = ()  # And the size of each line.


def is_classic(text: str) -> bool:
    first = next(_words(text), None)
    return first is not None and (first[0][0].isdigit() or first[0].startswith("rule-file-version"))


def _words(text: str) -> Iterator[re.Match[str]]:
    return (word for word in re.finditer(r"#[^\n]*|[^\s#,;]+", text) if not word[0].startswith("#"))


class _Count(NamedTuple):
    number: int
    noun: str
    word: re.Match[str]


class Numbers:
    """The numbers of a classic file, to be taken one by one."""

    def __init__(self, text: str) -> None:
        self._text = text
        # Like Open MPI, it passes over words without a digit.
        self._words = [word for word in _words(text) if re.search(r"\d|^rule-file", word[0])][::-1]
        self.word = self._words[-1]
        self.columns = 4
        if self.word[0].startswith("rule-file-version"):
            if self.word[0] not in (HEADER, "rule-file-version-1"):
                raise self.error(f"{self.word[0]} is unknown; this collsweep reads up to {HEADER}")
            if self.word.start():
                raise self.error(f"{self.word[0]} must be the very first line, or {_DROPPED}")
            self.columns = 5 if self._words.pop()[0] == HEADER else 4

    def take(self, what: str) -> int:
        if not self._words:
            raise InputError(f"it ends where {what} should follow, so {_DROPPED}; check the counts")
        self.word = self._words.pop()
        if not _NUMBER.fullmatch(text := self.word[0]):
            raise self.error(f"{what} is {text[:40]!r}, which Open MPI would misread; write a plain whole number")
        return int(text, 8) if text.startswith("0") and text.isdigit() else int(text, 0)

    def counted(self, noun: str) -> _Count:
        return _Count(self.take(f"the number of {noun}s"), noun, self.word)

    def each(self, promised: _Count) -> Iterator[int]:
        for found in range(promised.number):
            if not self._words:
                raise self.miscounted(promised, found)
            yield found

    def more_on_line(self) -> bool:
        return bool(self._words) and "\n" not in self._text[self.word.end() : self._words[-1].start()]

    def next_line(self) -> int:
        """How many numbers are left on the line of the next number, counted up to six."""
        words = self._words[:-7:-1]
        return sum("\n" not in self._text[words[0].start() : word.start()] for word in words)

    def miscounted(self, promised: _Count, found: int | str) -> InputError:
        verb = "follows" if found == 1 else "follow"
        fate = f"so {_DROPPED}" if not self._words else "so Open MPI would misread the rest"
        return InputError(
            f"line {self._line(promised.word)} promises {count(promised.number, promised.noun)}, and {found} {verb}, "
            f"{fate}; correct the count"
        )

    def rest(self) -> int:
        """How many numbers are left."""
        return len(self._words)

    def error(self, text: str) -> InputError:
        return InputError(f"line {self._line(self.word)}: {text}")

    def _line(self, word: re.Match[str]) -> int:
        return self._text.count("\n", 0, word.start()) + 1


def classic_blocks(numbers: Numbers) -> dict[str, list[Block]]:
    found: dict[str, list[Block]] = {}
    for done in numbers.each(collectives := numbers.counted("collective")):
        if (number := numbers.take("a collective's id")) >= len(COLLECTIVES):
            raise numbers.error(f"{number} is no collective's id; they run from 0 to {len(COLLECTIVES) - 1}")
        if (collective := COLLECTIVES[number]) in found:
            raise numbers.error(f"{collective} (id {number}) comes twice; keep one")
        blocks = numbers.counted("block")
        last = blocks.number - 1 if done == collectives.number - 1 else None
        found[collective] = [_block(numbers, collective, at == last) for at in numbers.each(blocks)]
    return found


def _block(numbers: Numbers, collective: str, last: bool) -> Block:
    ranks, written_at = numbers.take("a communicator size"), numbers.word.span()
    lines: list[Line] = []
    sizes_at = []
    # Open MPI does not see lines. But where each rule has its own, they show a wrong count.
    promised, line_by_line = numbers.counted("rule"), False
    for found in numbers.each(promised):
        if line_by_line and numbers.rest() > numbers.next_line() < 3:
            raise numbers.miscounted(promised, found)
        starts_line = not numbers.more_on_line()
        line_by_line = starts_line and numbers.next_line() >= 4
        size = numbers.take("a rule's size")
        sizes_at.append(numbers.word.span())
        line = Line(size, *(numbers.take(f"a rule's {name}") for name in Line._fields[1:4]))
        if numbers.columns == 5 and numbers.more_on_line():
            line = line._replace(requests=numbers.take("a rule's requests"))
        elif starts_line and numbers.more_on_line():
            raise numbers.error(f"a rule has 4 columns; a fifth needs {HEADER} as the first line")
        if not lines and line.size:
            raise numbers.error(f"a block's first rule has size {line.size}, so {_DROPPED}; start with size 0")
        if line.algorithm > (most := len(ALGORITHMS.get(collective, ()))):
            raise numbers.error(f"{collective} has no algorithm {line.algorithm}; its ids end at {most}")
        lines.append(line)
    if line_by_line and not last and 4 <= numbers.next_line() <= numbers.columns:
        raise numbers.miscounted(promised, "more")
    return Block(ranks, tuple(lines), written_at, tuple(sizes_at))


def _ranges(keys: list[int]) -> list[Span]:
    """The range of each lower bound as Open MPI scans them. The first starts at 0; one out of order may be empty."""
    spans, highest = [], 0
    for at, key in enumerate(keys):
        # Even the first key stops the scan if it is too large.
        highest = max(highest, key)
        following = max(highest, keys[at + 1]) - 1 if at + 1 < len(keys) else ENDLESS
        spans.append(Span(highest if at else 0, following))
    return spans


def launch_settings(text: str) -> dict[str, int]:
    """The settings on the launch line in a file's header, so that a file that we wrote reads back the same."""
    return {name: int(value) for name, value in reversed(re.findall(r"--mca (\w+) (\d{1,9})\b", text))}


def classic_table(text: str, name: str | None = None) -> Table:
    """Given the file's `name`, it warns of numbers that follow the last counted rule."""
    found = classic_blocks(numbers := Numbers(text))
    if name and numbers.rest():
        log.warning("%s: %s", name, numbers.error("the counts end here, so Open MPI ignores the rest of the file"))
    return table_of_blocks(found, launch_settings(text))


def table_of_blocks(found: Mapping[str, list[Block]], settings: Mapping[str, int]) -> Table:
    rules: dict[str, list[Rule]] = {}
    for collective, blocks in found.items():
        for ranks, block in zip(_ranges([block.ranks for block in blocks]), blocks, strict=True):
            if ranks.first > ranks.last:
                continue
            for sizes, line in zip(_ranges([line.size for line in block.lines]), block.lines, strict=True):
                if line.algorithm and sizes.first <= sizes.last:
                    rules.setdefault(collective, []).append(Rule(label_of(collective, line, settings), ranks, sizes))
    return as_table(rules)


def as_table(rules: Mapping[str, list[Rule]]) -> Table:
    return Table({collective: tuple(found) for collective, found in rules.items()}, "openmpi", measures=MEASURES)


def label_of(collective: str, line: Line, settings: Mapping[str, int]) -> Label:
    name = names(collective)[line.algorithm]
    given = {"segment": line.segsize, "fanout": line.faninout, "requests": line.requests}
    if (algorithm := lookup(collective, name)) is None:  # It can be shown and written, but not simulated.
        return Label.of(name, {key: value for key, value in given.items() if value})
    if job_wide := tuned(collective, name).job_wide:
        given[job_wide.parameter] = settings.get(job_wide.setting, job_wide.default)
    return algorithm.label({key: value for key, value in given.items() if key in algorithm.parameters})


def json_table(document: Mapping[str, Any], name: str) -> Table:
    check_version("the rules file", values.whole(document.get("rule_file_version", 3)), 3)
    settings = launch_settings(str(document.get("comment")))
    rules: dict[str, list[Rule]] = {}
    ignored: dict[str, tuple[str, ...]] = {}
    for key, blocks in values.mapping(document.get("collectives")).items():
        if (collective := key.lower()) not in COLLECTIVES:
            raise unknown("collective", key, ALGORITHMS)
        for number, block in enumerate(values.listed(blocks) if collective in ALGORITHMS else (), 1):
            with blamed(f"{collective}, block {number}"):
                rules.setdefault(collective, []).extend(_json_block(collective, block, settings, ignored))
    for key, known in list(ignored.items())[:_KEYS_NAMED]:
        log.warning("%s: Open MPI ignores the key %.40r, and so does collsweep; %s", name, key, suggestion(key, known))
    return as_table(rules)


def _json_block(
    collective: str, given: Any, settings: Mapping[str, int], ignored: dict[str, tuple[str, ...]]
) -> Iterator[Rule]:
    """Adds each key that Open MPI does not read to `ignored`, with those that it reads there."""
    block = values.mapping(given)
    ignored |= {key: _BLOCK_KEYS for key in block if key not in _BLOCK_KEYS}
    ranks = _span(block, "comm_size")
    layout = values.choice(block.get("comm_rank_distribution", "any"), "comm_rank_distribution", _LAYOUTS)
    spelt = json_names(collective)
    numbers = {word: at for at, name in enumerate(spelt) for word in (name.removesuffix("-k-fanout"), name, str(at))}
    sizes = None
    for rule in map(values.mapping, values.listed(block.get("rules"))):
        ignored |= {key: _RULE_KEYS for key in rule if key not in _RULE_KEYS}
        if (name := values.text(rule.get("alg", 0)).lower()) not in numbers:
            raise unknown("algorithm", name, spelt)
        line = Line(0, numbers[name], *(values.whole(rule.get(key, 0), 0) for key in _PARAMETER_KEYS))
        yield Rule(label_of(collective, line, settings), ranks, sizes := _span(rule, "msg_size"), layout)
    # Only the first block that matches is looked at.
    if sizes != Span():
        yield Rule(names(collective)[0], ranks, Span(), layout)


def _span(keys: Mapping[str, Any], stem: str) -> Span:
    last = keys.get(f"{stem}_max", "inf")
    last = ENDLESS if str(last).lower() in ("inf", "-1") else min(values.whole(last, 0), ENDLESS)
    return Span(values.whole(keys.get(f"{stem}_min", 0), 0), last)
