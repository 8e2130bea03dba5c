"""What `sweeper.select` returns: tables to show, look up and export."""

import html
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from simcore.errors import InputError
from simcore.labels import Label
from sweeper.inputs import values
from sweeper.inputs.errors import blamed
from sweeper.inputs.files import write_output
from sweeper.inputs.json_file import format_json
from sweeper.inputs.wording import as_options
from sweeper.libraries.assumptions import Version, explained
from sweeper.libraries.export import tuning_files
from sweeper.libraries.library import Target
from sweeper.libraries.registry import FORMATS, LIBRARIES, title_of
from sweeper.libraries.table import Table
from sweeper.libraries.table_file import as_document
from sweeper.reporting import records, usage
from sweeper.reporting.records import csv_text
from sweeper.reporting.text import tables as text
from sweeper.reporting.text.layout import Printable, paragraphs
from sweeper.selection.selection import Selection
from sweeper.selection.tables import check_one

PLAIN_FORMATS = ("table", "csv", "json")


class Export(NamedTuple):
    text: str
    files: Sequence[Path] = ()  # Those that were written.
    notes: Sequence[str] = ()
    launch: Sequence[str] = ()  # The parts of `command`.
    setup: Sequence[str] = ()  # Shell lines that make the further files, where those were not written.
    usual_name: str = ""  # Under which `command` expects the text, if it was not written.

    @property
    def command(self) -> str:
        """The shell line that runs `./app` under the file."""
        return " ".join(self.launch)

    def instructions(self, separator: str = " ") -> str:
        lines = [paragraphs(self.notes)] if self.notes else []
        if self.launch:
            written = " and ".join(map(str, self.files))
            lines.append(f"Wrote {written}. Run with:" if written else f"Save this as {self.usual_name}, and run with:")
            lines += [f"  {line}" for line in (*self.setup, separator.join(self.launch))]
        return "\n".join(lines)

    def __repr__(self) -> str:
        return "\n".join(filter(None, ["" if self.files else self.text, self.instructions()]))


@dataclass(frozen=True, eq=False, repr=False)
class SelectionTable(Printable):
    """The tables that were derived from a result, one for each library and place, or the table of a file.

    Iterating gives each by itself.
    """

    source: Path
    selections: Sequence[Selection] = ()
    read: Table | None = None
    version: Version | None = None  # As the user gave it.
    base: Path | None = None
    inputs: Sequence[Path | None] = ()  # The files that an export must not replace.

    def __len__(self) -> int:
        return 1 if self.read else len(self.selections)

    def __iter__(self) -> Iterator["SelectionTable"]:
        return iter([self] if self.read else [replace(self, selections=[selection]) for selection in self.selections])

    def __str__(self) -> str:
        return text.table_text(self.read, self.version) if self.read else text.selections_text(self.selections)

    def _repr_html_(self) -> str:
        parts = []
        for one in self:
            if one.read:
                heading, notes, frame = str(self.source), text.table_notes(one.read, self.version), one.to_dataframe()
            else:
                (selection,) = one.selections
                heading, notes = text.scored(selection), [*usage.comparisons(selection), *usage.notes(selection)]
                notes += [text.LEGEND, *usage.baselines([selection.library])]
                frame = one.to_dataframe().drop(columns=["library", *selection.place])
            parts += [
                f"<p><b>{html.escape(heading)}</b></p>",
                frame.to_html(index=False, na_rep="", float_format="{:.3g}".format),
            ]
            parts += [f"<p>{html.escape(note)}</p>" for note in notes]
        return "\n".join(parts) or html.escape(str(self))

    def to_dataframe(self) -> pd.DataFrame:
        """A row for each rule. A derived table also has its regret and gain, and the ranges that keep the default."""
        return records.table_frame(self.read) if self.read else records.selections_frame(self.selections)

    def lookup(
        self, collective: str, ranks: int, size: int | str | None = None, ranks_per_node: int | None = None
    ) -> Label:
        """The algorithm for a call: that of the first rule that matches, or else the library's default.

        Args:
            collective, ranks: The call, and its communicator's size.
            size: One block, or the buffer of bcast and the reductions, such as 4096 or "4KiB". A barrier needs none.
            ranks_per_node: For rules that apply only to some layouts.

        Example:
            >>> table.lookup("bcast", ranks=12, size=4096)
        """
        collective, ranks, size, nodes = _call(collective, ranks, size, ranks_per_node)
        return self._table().label(collective, ranks, size, nodes=nodes)

    def describe_call(
        self, collective: str, ranks: int, size: int | str | None = None, ranks_per_node: int | None = None
    ) -> str:
        """As `lookup`, but in words: which rule fires in each table."""
        call = _call(collective, ranks, size, ranks_per_node)
        if self.read:
            return text.lookup_text(self.read, *call)
        return "\n".join(
            f"{paragraphs([text.title(one)])}\n{text.lookup_text(one.table, *call)}" for one in self._derived()
        )

    def export(
        self,
        out: str | Path | None = None,
        format: str | None = None,
        *,
        ranks: int | None = None,
        size: int | str | None = None,
    ) -> Export:
        """Writes the file that the library loads, or the table in another format.

        Args:
            out: The file. Further files go beside it. Without it, nothing is written.
            format: "openmpi", "openmpi-json", "mpich", "simgrid", "table", "csv" or "json". By default it is the
                library's own, or CSV or JSON if `out` ends that way and the library's file does not.
            ranks, size: For "simgrid", whose flags serve one kind of call.

        Example:
            >>> print(table.export("rules.txt", format="openmpi").command)
        """
        path = None if out is None else values.path(out)
        format = values.choice(format or self._usual_format(path), "format", (*PLAIN_FORMATS, *FORMATS))
        call = values.optional("ranks", ranks, values.whole), values.optional("size", size, values.size)
        if call != (None, None) and (None in call or format in PLAIN_FORMATS or FORMATS[format].loads_files):
            raise InputError("`ranks=` and `size=` are for one call; give both, for a lookup or `format='simgrid'`")
        if format in PLAIN_FORMATS:
            # The text alone has a place for these notes.
            notes = [note for one in self.selections for note in usage.undecided(one) if format != "table"]
            with blamed(str(self.source)):
                content = self._plain(format)
            return Export(content, self._write(path, content), notes)
        table, library = self._table(), FORMATS[format]
        target = library.target(format, self.version, self.base)
        with blamed(str(self.source)):
            if table.library != library.name:
                raise InputError(f"the table is for {title_of(table.library)}, so it has no `format={format!r}`")
            return self._tuning_files(table, target, library.formats[format], path, *call)

    def _tuning_files(
        self, table: Table, target: Target, name: str, path: Path | None, ranks: int | None, size: int | None
    ) -> Export:
        library = LIBRARIES[table.library]
        texts, launch, left_out = tuning_files(
            table, target, shlex.quote(str(path.absolute())) if path else f'"$PWD/{name}"'
        )
        content, setup = texts[""], []
        if ranks is not None and size is not None:
            labels = {key: table.label(key, ranks, 0 if key == "barrier" else size) for key in table.rules}
            content = " ".join(flag for pair in labels.items() for flag in library.forcing(*pair)) + "\n"
        files = self._write(path, content)
        for suffix in filter(None, texts):
            beside = Path(f"{path or name}{suffix}")
            if path and path.is_file():  # And not a pipe.
                files += self._write(beside, texts[suffix])
            else:
                setup.append(f"echo {' '.join(texts[suffix].split())} > {shlex.quote(str(beside))}")
        notes = list(library.limits(table)) if self.read else []
        for selection in self.selections:
            notes += [text.scored(selection), *usage.baselines([selection.library]), *usage.notes(selection)]
        notes += [*(f"Left out: {sentence}" for sentence in explained(left_out)), *target.remarks]
        return Export(content, files, notes, launch, setup, name)

    def _plain(self, format: str) -> str:
        if format == "table":
            return as_options(str(self))
        document = as_document(self.read) if self.read else None  # It refuses sizes that are a library's own.
        if format == "csv":
            return csv_text(self.to_dataframe())
        return format_json(document) if document else records.selections_json(self.selections)

    def _usual_format(self, path: Path | None) -> str:
        suffix = path.suffix.lower() if path else ""
        if suffix == ".csv":
            return "csv"
        library = LIBRARIES[self._table().library]
        format = library.format_for(self.version)
        return "json" if suffix == ".json" and not library.formats[format].endswith(suffix) else format

    def _write(self, path: Path | None, content: str) -> list[Path]:
        if path is None:
            return []
        write_output(path, content, self.inputs)
        return [path]

    def _derived(self) -> Sequence[Selection]:
        if not self.selections:
            raise InputError(f"{self.source} has no valid time of an algorithm that a rule can name; sweep others")
        return self.selections

    def _table(self) -> Table:
        """The only one."""
        if self.read:
            return self.read
        if len(libraries := dict.fromkeys(selection.library for selection in self._derived())) > 1:
            raise InputError(f"there are tables for {' and '.join(libraries)}; select one with `library=`")
        if len(self.selections) > 1:
            check_one(self.selections)
        return replace(self.selections[0].table, made_for=self.selections[0].made_for)


def _call(collective: Any, ranks: Any, size: Any, ranks_per_node: Any) -> tuple[str, int, int, int | None]:
    """The collective, the ranks, the size and the nodes."""
    collective = values.collective(collective)
    if ranks is None or (size is None and collective != "barrier"):
        raise InputError(f"say which call of {collective}, as with `ranks=16` `size='4KiB'`")
    ranks, per_node = (
        values.keyword("ranks", ranks, values.whole),
        values.optional("ranks_per_node", ranks_per_node, values.whole),
    )
    size = 0 if collective == "barrier" else values.keyword("size", size, values.size)
    return collective, ranks, size, per_node and -(-ranks // per_node)
