"""The times of a file's calls as text for people."""

from statistics import median

from simcore.units import format_size, format_time
from sweeper.inputs.wording import count, some, version_text
from sweeper.reporting.text.layout import Printable, columns, paragraphs
from sweeper.verification.timing import LAUNCHES, Gain, TimedCall, Timings, mean_of


class MeasuredGains(Printable, Timings):
    """It is true if no call is slower under the files beyond the spread of its launches."""

    def __bool__(self) -> bool:
        return self.passed

    def text(self, verbose: bool = False) -> str:
        """`verbose` also lists the calls without a rule, which are timed for an override."""
        library = f"{self.installation.library.title} {version_text(self.installation.version)}"
        counts = self.nodes.counts
        per_node = " to ".join(map(str, sorted({min(counts), max(counts)})))
        lines = [
            f"{library}, nodes {len(counts)}, ranks per node {per_node}, {'cyclic' if self.nodes.cyclic else 'block'}. "
            f"Times are medians of {LAUNCHES} launches each; the spread is the least and the most gain of any two.",
            *self.remarks,
        ]
        if self.too_large:
            lines.append(f"Skipped {count(self.too_large, 'call')} for memory; see `max_buffer=`.")
        if self.too_late:
            lines.append(f"Skipped {count(self.too_late, 'call')} for time; see `max_time=`.")
        lines += [*self._override(), self._verdict()]
        return "\n".join([self._table(self.calls if verbose else self.ruled), "", paragraphs(lines)])

    __str__ = text

    def _table(self, calls: list[TimedCall]) -> str:
        rows = [["collective", "size", "plain", "tuned", "gain", "spread", "predicted", "overridden", ""]]
        for call in calls:
            times = [format_time(median(seconds)) for seconds in (call.plain, call.tuned)]
            mark = "no rule" if not call.ruled else "SLOWER" if call in self.slower else ""
            rows.append([call.collective, format_size(call.size), *times, *_gains(call), mark])
        rows.append(["geometric mean", "", "", "", *_gains(mean_of(self.ruled)), ""])
        predicted = [call for call in self.ruled if call.predicted]
        if 0 < len(predicted) < len(self.ruled):
            rows.append(["  of the predicted", "", "", "", *_gains(mean_of(predicted)), ""])
        filled = [column for column in zip(*rows, strict=True) if any(column[1:])]
        return columns(list(zip(*filled, strict=True)), right=range(1, len(filled)))

    def _override(self) -> list[str]:
        if not self.rivals:
            return []
        names = " and ".join(rival.name for rival in self.rivals)
        said = f"Ruled calls can go to {names} here. The column 'overridden' is the gain when the files come first."
        if self.override_pays:
            return [f"{said} That was faster; add to the launch line: {' '.join(rival.flag for rival in self.rivals)}"]
        lost = [call for call in self.calls if Gain.of(call.plain, call.overridden).most < 1]
        unproven = "was not timed on all calls" if self.too_late else "was not faster beyond the spread"
        why = f"made {_named(lost)} slower" if lost else unproven
        return [f"{said} That {why}, so leave it as it is."]

    def _verdict(self) -> str:
        gain = f"Ruled calls run at {self.gain.median:.2f}x the speed of a plain run, in the geometric mean"
        if not self.slower:
            return f"Passed: no call is slower under {self.file} beyond the spread of its launches. {gain}."
        return (
            f"Failed: under {self.file}, every launch was slower than any plain one for {_named(self.slower)}. {gain}. "
            "Remove those rules, or calibrate the platform again."
        )


def _named(calls: list[TimedCall]) -> str:
    return some([f"{call.collective} of {format_size(call.size)}" for call in calls])


def _gains(call: TimedCall) -> list[str]:
    gain = call.gain
    overridden = f"{Gain.of(call.plain, call.overridden).median:.2f}x" if call.overridden else ""
    predicted = f"{call.predicted:.2f}x" if call.predicted else ""
    return [f"{gain.median:.2f}x", f"{gain.least:.2f}..{gain.most:.2f}", predicted, overridden]
