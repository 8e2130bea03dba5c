"""What `sweeper.select` returns: tables to show, look up and export."""

import html
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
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
from sweeper.libraries.assumptions import UnsafeRule, Version, explained
from sweeper.libraries.export import tuning_files
from sweeper.libraries.library import Target
from sweeper.libraries.registry import FORMATS, LIBRARIES, SITE, WITH_FILES, title_of
from sweeper.libraries.table import Table
from sweeper.libraries.table_file import as_document
from sweeper.reporting import records, usage
from sweeper.reporting.records import csv_text
from sweeper.reporting.site.contents import LAUNCHER, site_of
from sweeper.reporting.site.folder import write_folder
from sweeper.reporting.site.layouts import layouts_of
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
    preface: Sequence[str] = ()  # What to say before `command`.

    @property
    def command(self) -> str:
        """The shell line that runs `./app` under the file."""
        return " ".join(self.launch)

    def instructions(self, separator: str = " ") -> str:
        command = [*self.preface, f"  {separator.join(self.launch)}"] if self.launch else []
        return "\n".join(filter(None, [paragraphs(self.notes), *command]))

    def __repr__(self) -> str:
        wrote = f"Wrote {self.files[0]}." if self.files and not self.launch else ""
        return "\n".join(filter(None, [wrote if self.files else self.text, self.instructions()]))


@dataclass(frozen=True, eq=False, repr=False)
class SelectionTable(Printable):
    """The tables that were derived from a result, one for each library and place, or the table of a file.

    Iterating or indexing gives each by itself.
    """

    source: Path
    selections: Sequence[Selection] = ()
    read: Table | None = None
    version: Version | None = None  # As the user gave it.
    base: str | Path | None = None
    inputs: Sequence[str | Path | None] = ()  # The files that an export must not replace.

    def __len__(self) -> int:
        return 1 if self.read else len(self.selections)

    def __getitem__(self, index: int) -> "SelectionTable":
        return [self][index] if self.read else replace(self, selections=[self.selections[index]])

    def __iter__(self) -> Iterator["SelectionTable"]:
        return map(self.__getitem__, range(len(self)))

    def __str__(self) -> str:
        return text.table_text(self.read, self.version) if self.read else text.selections_text(self.selections)

    def _repr_html_(self) -> str:
        parts = []
        for selection in self.selections:
            frame = records.selections_frame([selection]).drop(columns=["library", *selection.place])
            notes = [*usage.comparisons(selection), *usage.notes(selection), text.LEGEND]
            parts.append(f"<p><b>{html.escape(text.scored(selection))}</b></p>")
            parts.append(frame.to_html(index=False, na_rep="", float_format="{:.3g}".format))
            parts += [f"<p>{html.escape(note)}</p>" for note in (*notes, *usage.baselines([selection.library]))]
        return "\n".join(parts) or f"<pre>{html.escape(str(self))}</pre>"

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
        return self._table.label(collective, ranks, size, nodes=nodes)

    def describe_call(self, collective: str, ranks: Any, size: Any, ranks_per_node: Any, out: Path | None) -> str:
        """As `lookup`, but in words: which rule fires in each table."""
        call = _call(collective, ranks, size, ranks_per_node)
        if self.read:
            answer = text.lookup_text(self.read, *call)
        else:
            answer = "\n".join(text.lookup_text(one.table, *call, text.title(one)) for one in self._derived())
        self._write(out, answer)
        return answer

    def export(
        self, out: str | Path | None = None, format: str | None = None, *, ranks: Any = None, size: Any = None
    ) -> Export:
        """Writes the file that the library loads, or the table in another format.

        Args:
            out: The file. Further files go beside it. Without it, nothing is written. For "site", a folder.
            format: "openmpi", "openmpi-json", "mpich", "simgrid", "site", "table", "csv" or "json". By default it is
                the library's own, or CSV or JSON if `out` ends that way and the library's file does not.
            ranks, size: For "simgrid", whose flags serve one kind of call.

        Example:
            >>> print(table.export("rules.txt", format="openmpi").command)
        """
        path = None if out is None else values.path(out)
        format = values.choice(format or self._usual_format(path), "format", (*PLAIN_FORMATS, *FORMATS, SITE))
        call = values.optional("ranks", ranks, values.whole), values.optional("size", size, values.size)
        if call != (None, None) and (None in call or format not in FORMATS or FORMATS[format].loads_files):
            raise InputError("`ranks=` and `size=` are for one call; give both, for a lookup or `format='simgrid'`")
        if format in PLAIN_FORMATS:
            # The text alone has a place for these notes.
            notes = [note for one in self.selections for note in usage.uncompared(one) if format != "table"]
            with blamed(str(self.source)):
                content = self._plain(format)
            return Export(content, self._write(path, content), notes)
        return self._site(path) if format == SITE else self._tuning_files(format, path, *call)

    def _site(self, folder: Path | None) -> Export:
        if folder is None:
            raise InputError("a site is a folder of files; name it with `out=`")
        if not self.read:
            self._check_library()
        name = (self.read or self.selections[0]).library
        with blamed(str(self.source)):
            if not (library := WITH_FILES.get(name)):
                raise InputError(f"a site is for {' or '.join(WITH_FILES)}, but the table is for {title_of(name)}")
            target = library.target(library.format_for(self.version), self.version, self._base)
            layouts = layouts_of([one._table for one in self], [one.place for one in self.selections])
            site = site_of(layouts, library, target)
        files = write_folder(folder, site.texts)
        notes = self._notes(site.left_out, target)
        notes += [f"No rule is left for {one}, so such jobs run plain." for one in layouts if one not in site.tuned]
        preface = [f"Wrote {folder} for {site.library}:", *(f"  {layout}" for layout in site.tuned)]
        preface += ["Its README.txt says how to install it. To try it here:"]
        preface += [
            f"  module use {shlex.quote(str(folder.absolute() / 'modulefiles'))}",
            f"  module load {site.module}",
        ]
        launch = [shlex.quote(str(folder.absolute() / LAUNCHER)), "--verbose mpiexec ./app"]
        return Export(site.texts["README.txt"], files, notes, launch, preface)

    def _tuning_files(self, format: str, path: Path | None, ranks: int | None, size: int | None) -> Export:
        table, library, name = self._table, FORMATS[format], FORMATS[format].formats[format]
        target = library.target(format, self.version, self._base)
        where = shlex.quote(str(path.absolute())) if path else f'"$PWD/{name}"'
        with blamed(str(self.source)):
            if table.library != library.name:
                raise InputError(f"the table is for {title_of(table.library)}, so it has no `format={format!r}`")
            texts, launch, left_out = tuning_files(table, target, where)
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
                setup.append(f"  echo {shlex.join(texts[suffix].split())} > {shlex.quote(str(beside))}")
        notes = self._notes(left_out, target)
        lead = f"Wrote {' and '.join(map(str, files))}. Run" if files else f"Save this as {name}, and run"
        return Export(content, files, notes, launch, [f"{lead} with:", *setup])

    def _notes(self, left_out: Sequence[UnsafeRule], target: Target) -> list[str]:
        notes = list(LIBRARIES[self.read.library].limits(self.read)) if self.read else []
        for selection in self.selections:
            notes += [text.scored(selection), *usage.baselines([selection.library]), *usage.notes(selection)]
        tables = [self.read] if self.read else [selection.table for selection in self.selections]
        if target.plain and (usual := {table.plain for table in tables} - {None, target.plain}):
            notes.append(
                f"A plain run of this build is {target.plain}, but the table was derived against {usual.pop()}, so a "
                "rule may lose to it. Give `select` the result together with `format=`."
            )
        return list(dict.fromkeys([*notes, *(f"Left out: {why}" for why in explained(left_out)), *target.remarks]))

    def _plain(self, format: str) -> str:
        if format == "table":
            return as_options(str(self))
        document = as_document(self.read) if self.read else None  # It refuses sizes that are a library's own.
        if format == "csv":
            return csv_text(self.to_dataframe())
        return format_json(document) if document else records.selections_json(self.selections)

    def _usual_format(self, path: Path | None) -> str:
        suffix = path.suffix.lower() if path else ""
        if suffix == ".csv" or (suffix == ".json" and len(self) > 1):
            return suffix[1:]
        library = LIBRARIES[self._table.library]
        format = library.format_for(self.version)
        return "json" if suffix == ".json" and not library.formats[format].endswith(suffix) else format

    def _write(self, path: Path | None, content: str) -> list[Path]:
        if path is None:
            return []
        write_output(path, content, [Path(file) for file in (*self.inputs, self.base) if file])
        return [path]

    def _derived(self) -> Sequence[Selection]:
        if not self.selections:
            raise InputError(f"{self.source} has no valid time of an algorithm that a rule can name; sweep others")
        return self.selections

    @property
    def _base(self) -> Path | None:
        return Path(self.base) if self.base else None

    def _check_library(self) -> None:
        if len(libraries := dict.fromkeys(selection.library for selection in self._derived())) > 1:
            raise InputError(f"there are tables for {' and '.join(libraries)}; select one with `library=`")

    @cached_property
    def _table(self) -> Table:
        """The only one."""
        if self.read:
            return self.read
        self._check_library()
        if len(self.selections) > 1:
            check_one(self.selections)
        return replace(self.selections[0].table, made_for=self.selections[0].made_for)


def _call(collective: Any, ranks: Any, size: Any, ranks_per_node: Any) -> tuple[str, int, int, int | None]:
    """The collective, the ranks, the size and the nodes."""
    collective = values.collective(collective)
    if ranks is None or (size is None and collective != "barrier"):
        raise InputError(f"say which call of {collective}, as with `ranks=16` `size='4KiB'`")
    ranks = values.keyword("ranks", ranks, values.whole)
    per_node = values.optional("ranks_per_node", ranks_per_node, values.whole)
    size = 0 if collective == "barrier" else values.keyword("size", size, values.size)
    return collective, ranks, size, per_node and -(-ranks // per_node)
