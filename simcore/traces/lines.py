"""The lines of a trace. Most of them repeat, so each distinct text is kept, and later parsed, once."""

from array import array
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np

from simcore.arrays import Ints, run_starts, stable_order
from simcore.errors import InputError, TooLarge
from simcore.traces.files import MAX_RANKS, RANK, TraceFile

MAX_LINES = 1 << 25
_NO_RANK = -1

SHOWN = 8  # ranks in the message of a deadlock


@dataclass(frozen=True, eq=False)
class Lines:
    """An entry per action, rank by rank in program order."""

    files: tuple[str, ...]
    texts: list[str]  # what follows the rank
    named: bool  # whether ranks are written p0, p1...
    ranks: int
    rank: Ints
    text: Ints
    file: Ints
    number: Ints

    def words(self, text: int) -> list[str]:
        return self.texts[text].partition("#")[0].split()

    def where(self, entry: int) -> str:
        return f"{self.files[self.file[entry]]}, line {self.number[entry]}"

    def where_first(self, text: int) -> str:
        entries = np.flatnonzero(self.text == text)
        return self.where(entries[np.lexsort((self.number[entries], self.file[entries]))[0]])


def split_lines(name: str, files: Sequence[TraceFile], warnings: list[str]) -> Lines:
    sources = list(dict.fromkeys(files))
    if sum(max(file.content.count(end) for end in b"\r\n") for file in sources) > MAX_LINES:
        raise TooLarge(f"{name} has more than {MAX_LINES:,} lines, which is the limit; record a shorter run")
    heads: dict[str, int] = {}
    texts: dict[str, int] = {}
    parts = [_entries(file, heads, texts, warnings) for file in sources]
    rank, text, number = np.concatenate(parts).T
    file = np.arange(len(parts)).repeat([len(part) for part in parts])
    keep = np.arange(rank.size)
    if len(files) > 1:
        counted = _home_files(name, files, sources, rank, file)[rank] == file
        keep = np.flatnonzero(counted)
        if stray := np.flatnonzero(~counted).tolist():
            first = f"{sources[file[stray[0]]].name}, line {number[stray[0]]}"
            warnings.append(f"{first}: skipped, since this rank has a file of its own{and_more(len(stray))}")
    if not keep.size:
        raise InputError(f"{name} has no actions; a line of a trace reads like `0 compute 1e6`")
    keep = keep[stable_order(rank[keep])]
    ranks = max(int(rank[keep[-1]]) + 1, len(files))
    if idle := np.flatnonzero(np.bincount(rank[keep], minlength=ranks) == 0).tolist():
        others = f", nor have {len(idle) - 1:,} others" if len(idle) > 1 else ""
        warnings.append(f"{name}: of the ranks 0 to {ranks - 1}, rank {idle[0]} has no line{others}")
    is_used = np.bincount(text := text[keep]) > 0
    used, text = np.flatnonzero(is_used), (is_used.cumsum() - 1)[text]
    every, names = list(texts), tuple(source.name for source in sources)
    distinct, named = [every[index] for index in used.tolist()], not any(map(str.isdigit, heads))
    return Lines(names, distinct, named, ranks, rank[keep], text, file[keep], number[keep])


def _entries(file: TraceFile, heads: dict[str, int], texts: dict[str, int], warnings: list[str]) -> Ints:
    """Rows of (rank, text, line number)."""
    seen: defaultdict[str, int] = defaultdict(count().__next__)
    which = np.fromiter(map(seen.__getitem__, file.lines()), np.int64)
    meanings = array("q")
    text = "\n"
    for index, line in enumerate(seen):
        fields = line.split(None, 1)
        if not fields or fields[0][0] == "#":
            meanings.extend((_NO_RANK, 0))
            continue
        if (rank := heads.get(fields[0])) is None:
            try:
                rank = heads[fields[0]] = _rank(fields[0])
            except InputError as error:
                raise type(error)(f"{file.name}, line {(which == index).argmax() + 1}: {error}") from None
        text = fields[1] if len(fields) > 1 else "\n"
        meanings.extend((rank, texts.setdefault(text, len(texts))))
    # A line without a newline is like no other, so it is the last of `seen` too.
    if not text.endswith("\n") and not text.startswith("finalize"):
        warnings.append(f"{file.name}, line {which.size}: replayed, though SimGrid drops a last line without a newline")
    table = np.array(meanings, np.int64).reshape(-1, 2)
    actions = np.flatnonzero(table[which, 0] != _NO_RANK)
    return np.column_stack([table[which[actions]], actions + 1])


def _rank(word: str) -> int:
    if not (match := RANK.fullmatch(word)):
        raise InputError(f"{word!r:.80} is not a rank; a line reads `rank action arguments`, between spaces")
    if int(match[2]) >= MAX_RANKS:
        raise TooLarge(f"rank {word} is past the limit of {MAX_RANKS:,} ranks")
    return int(match[2])


def _home_files(name: str, files: Sequence[TraceFile], sources: list[TraceFile], rank: Ints, file: Ints) -> Ints:
    """The source of each rank's lines: file k for rank k, or else the only file that has any.

    An index made with `ls` puts rank 10 before rank 2.
    """
    position = {source: at for at, source in enumerate(sources)}
    pairs = rank * len(sources) + file
    ranks, holders = np.divmod(np.unique(pairs[run_starts(pairs)]), len(sources))
    listed = np.array([*(position[source] for source in files), -1]).take(ranks, mode="clip") == holders
    homeless = ranks[~np.isin(ranks, ranks[listed])]
    if (split := homeless[1:][homeless[1:] == homeless[:-1]]).size:
        first, second = (sources[holder].name for holder in holders[ranks == split[0]][:2])
        raise InputError(f"{name}: both {first} and {second} have lines of rank {split[0]}; keep them in one file")
    home = np.full(rank.max(initial=0) + 1, -1)
    home[ranks] = holders
    home[ranks[listed]] = holders[listed]
    return home


def and_more(count: int) -> str:
    """Ends a warning that names the first of `count` lines."""
    return f" ({count:,} such lines)" if count > 1 else ""


def stuck_ranks(first: list[str], total: int) -> str:
    """Ends the message of a deadlock, given a line for each of the first SHOWN ranks."""
    rest = [f"and {total - SHOWN:,} more ranks"] if total > SHOWN else []
    return "".join(f"\n  {line}" for line in first + rest)
