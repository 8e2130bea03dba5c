"""The types of an explanation's timeline."""

from simcore.engine import Spans, Timeline, Transfers

__all__ = ["Spans", "Timeline", "Transfers"]
