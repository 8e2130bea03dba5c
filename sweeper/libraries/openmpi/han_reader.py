"""Reads the rules files of Open MPI's `coll/han` as 5.0 does, but names the mistakes that it would pass over."""

import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import TypeVar

from simcore.errors import InputError, suggestion
from simcore.labels import Label
from sweeper.libraries.blocks import rules_in
from sweeper.libraries.openmpi import writer
from sweeper.libraries.openmpi.algorithms import COLLECTIVES, HAN, HAN_SIMPLE, HAN_TAKES, SIMPLE
from sweeper.libraries.openmpi.shape import han_blocks, tuned_blocks
from sweeper.libraries.table import ENDLESS, Layer, Rule, Span, Table

log = logging.getLogger(__name__)

T = TypeVar("T")

# Each is in the order of han's ids.
_NEIGHBOURS = ("allgather", "allgatherv", "alltoall", "alltoallv", "alltoallw")
_COLLECTIVES = (*COLLECTIVES, *(f"neighbor_{name}" for name in _NEIGHBOURS))
_LEVELS = ("intra_node", "inter_node", "global_communicator")
_LAYOUTS = ("single-node", "one-per-node", "any")
_USUAL = ("default", "intra", "simple")
_ALGORITHMS: dict[str, tuple[str, ...]] = dict.fromkeys(HAN_TAKES, _USUAL) | {"barrier": ("default", "simple")}
_ALGORITHMS |= dict.fromkeys(("allreduce", "reduce"), (*_USUAL, "reproducible"))
_COMPONENTS = ("self", "basic", "libnbc", "tuned", "sm", "adapt", "han")

_TO_TUNED = Label("openmpi.default")
# The steps of han's other algorithms follow its MCA settings, and not the file's two lower levels.
_RULED_STEPS = (
    *((collective, HAN) for collective in ("allgather", "barrier", "gather")),
    *((collective, HAN_SIMPLE) for collective in ("allreduce", "bcast")),
)

_DROPPED = "so han would drop the whole file"
_COMPONENT = f"({'|'.join(_COMPONENTS)})"
# A level, an algorithm, a rule on its own line, or the words up to the first rule, as only han's files have them.
_SIGNS = re.compile(
    rf"\b(global_communicator|int(er|ra)_node)\b|\bhan\s++@|^[ \t]*+\d++[ \t]++{_COMPONENT}[^\S\n]*+$"
    rf"|\A\s*+\d++\s++\w++\s++(\d++\s++){{3}}(\d++\s++0\s++)*+(\d++\s++){{3}}{_COMPONENT}\b",
    re.MULTILINE,
)
# Like han, these pass over anything before a number, and only over blanks and comments before a word.
_NUMBER = re.compile(r"(?:#[^\n]*+|[^0-9-]|-(?![0-9]))*+(-?[0-9]\w*+)")
_BLANK = r"(?:\s|#[^\n]*+)*+"
_WORD, _SIGN = re.compile(_BLANK + r"(\S++)"), re.compile(_BLANK + r"([@\[\]])")
_C_INTEGER = re.compile(r"0[xX][0-9a-fA-F]{1,15}|0[0-7]{0,20}|[1-9][0-9]{0,17}")


def is_han(text: str) -> bool:
    return bool(_SIGNS.search(re.sub("#.*", "", text)))


class _Words:
    """The words of a file, to be taken one by one."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._start = self._end = 0  # Of the last word.

    def next(self, pattern: re.Pattern[str]) -> str | None:
        if not (found := pattern.match(self._text, self._end)):
            return None
        self._start, self._end = found.span(1)
        return found[1]

    def take(self, pattern: re.Pattern[str], what: str) -> str:
        if (word := self.next(pattern)) is None:
            raise self.error(f"it ends where {what} should follow, {_DROPPED}; check the counts")
        return word

    def number(self, what: str) -> int:
        if not _C_INTEGER.fullmatch(word := self.take(_NUMBER, what)):
            raise self._misread(what, word)
        return int(word, 8) if word.startswith("0") and word.isdigit() else int(word, 0)

    def size(self) -> int:
        """Unlike the other numbers, it is always decimal."""
        if not re.fullmatch("[0-9]{1,20}", word := self.take(_NUMBER, "a rule's size")):
            raise self._misread("a rule's size", word)
        return min(int(word), ENDLESS)

    def name(self, what: str, names: Sequence[str], numbered: bool = True) -> str:
        word = self.take(_WORD, f"a {what}")
        ids = {str(number): name for number, name in enumerate(names)} if numbered else {}
        if (name := ids.get(re.sub("^0+(?=.)", "", word), word)) not in names:
            fix = "check the counts before it" if word.isdigit() and numbered else suggestion(word, names)
            raise self.error(f"{word[:40]!r} is no {what}, {_DROPPED}; {fix}")
        return name

    def has(self, sign: str) -> bool:
        """Takes the sign if it comes next."""
        found = _SIGN.match(self._text, self._end)
        return bool(found and found[1] == sign and self.next(_SIGN))

    @property
    def ended(self) -> bool:
        return not _WORD.match(self._text, self._end)

    def error(self, text: str) -> InputError:
        line = self._text.count("\n", 0, self._start) + 1
        return InputError(f"line {line}: {text}")

    def _misread(self, what: str, word: str) -> InputError:
        return self.error(f"{what} is {word[:40]!r}, which han would misread; write a plain whole number")


def paired(tuned: Table, text: str, name: str) -> Table:
    """The table of tuned's file, with han's file deciding first.

    If han's file hands over just the calls that tuned has a rule for, as ours do, the two are one list of rules.
    """
    found = levels(text, name)
    layer = Layer({key: tuple(_modelled(key, found.get(key, {}))) for key in HAN_TAKES}, _RULED_STEPS)
    # An export for version 6 hands alltoall over too.
    if unused := [key for key in found if key not in HAN_TAKES and not tuned.changes(key)]:
        log.warning("%s: in Open MPI 5.0 han does not take %s, so those rules do nothing", name, ", ".join(unused))
    rules = dict(tuned.rules)
    for collective, listed in layer.rules.items():
        if simple := tuple(rule for rule in listed if rule.algorithm == HAN_SIMPLE):
            rules[collective] = simple + rules.get(collective, ())
    merged = replace(tuned, rules=rules, plain=HAN)
    if all(_hands_over_as_ruled(layer.rules[collective], merged, tuned, collective) for collective in HAN_TAKES):
        return merged
    return replace(tuned, layer=layer, plain=HAN)


def _hands_over_as_ruled(han: Sequence[Rule], merged: Table, tuned: Table, collective: str) -> bool:
    """Also, a rule for `simple` must hide none of tuned's, which the communicators without han would meet."""
    ours = [
        Rule(HAN_SIMPLE if label == HAN_SIMPLE else _TO_TUNED, ranks._replace(first=max(ranks.first, 1)), sizes)
        for label, ranks, sizes, _ in rules_in(han_blocks(merged, collective), merged.default)
        if ranks.last
    ]
    return ours == list(han) and tuned_blocks(merged, collective) == tuned_blocks(tuned, collective)


def _modelled(collective: str, by_level: Mapping[int, Sequence[Rule]]) -> Iterator[Rule]:
    """The rules under the names of our algorithms, without those that name what runs anyway."""
    for level, rules in by_level.items():
        for choice, ranks, sizes, _ in rules:
            component, _, algorithm = choice.partition(" @")
            label = _TO_TUNED if component == "tuned" else Label(f"openmpi.{component}")
            # In the other collectives, `simple` and `intra` have the same steps.
            if algorithm == "reproducible" or (algorithm == "simple" and collective in SIMPLE):
                label = Label(f"{HAN}_{algorithm}")
            # han cannot take one of its own steps, which then goes to tuned.
            if (label != HAN) if level == writer.WHOLE_COMMUNICATOR else (component not in ("han", "tuned")):
                yield Rule(label, ranks, sizes, _LAYOUTS[level])


def levels(text: str, name: str) -> writer.HanLevels:
    words = _Words(text)
    if not (collectives := words.number("the number of collectives")):
        raise words.error(f"it has 0 collectives, {_DROPPED}; do without the file")
    # Of a collective or a level that comes twice, han uses the last.
    found: writer.HanLevels = {}
    for _ in range(collectives):
        collective = words.name("collective", _COLLECTIVES)
        found[collective] = {}
        for _ in range(words.number("the number of levels")):
            level = _LEVELS.index(words.name("level", _LEVELS))
            found[collective][level] = list(_level(words, collective))
    if words.next(_NUMBER):
        log.warning("%s: %s", name, words.error("the counts end before this, so han ignores the rest of the file"))
    return found


def _level(words: _Words, collective: str) -> Iterator[Rule]:
    blocks = []
    for at in range(words.number("the number of blocks")):
        if (ranks := words.number("a block's rank count")) < 1 or (ranks > 1 and not at):
            raise words.error(f"a block is for {ranks} ranks, {_DROPPED}; start with 1, and count upward")
        blocks.append((ranks, [_rule(words, collective, not at) for at in range(words.number("the number of rules"))]))
    return (Rule(choice, counts, sizes) for counts, rules in _ranges(blocks) for sizes, choice in _ranges(rules))


def _rule(words: _Words, collective: str, is_first: bool) -> tuple[int, Label]:
    if (size := words.size()) > 1 and is_first:
        raise words.error(f"a block's first rule has size {size}, {_DROPPED}; start with size 0")
    choice = words.name("component", _COMPONENTS, numbered=False)
    if choice == "han" and words.has("@"):
        choice += " @" + words.name(f"{collective} algorithm of han's", _ALGORITHMS.get(collective, ("default",)))
    # A list of segment sizes, which han reads and does not use.
    if words.has("["):
        while not (words.has("]") or words.ended):
            words.number("a segment size or `]`")
    return size, Label(choice)


def _ranges(entries: Sequence[tuple[int, T]]) -> Iterator[tuple[Span, T]]:
    """han takes the last entry whose lower bound is reached, so one out of order hides some before it."""
    stops = list(accumulate((bound for bound, _ in reversed(entries)), min, initial=ENDLESS + 1))[::-1]
    ranges = zip(entries, stops[1:], strict=True)
    return ((Span(first, stop - 1), entry) for (first, entry), stop in ranges if first < stop)
