"""What became of a cell, and how it was timed."""

from enum import IntEnum


class Status(IntEnum):
    """The numbers are stored in results and caches."""

    PENDING = 0
    DONE = 1
    NOT_APPLICABLE = 2
    INVALID = 3
    EXCLUDED = 4
    PRUNED = 5
    FAILED = 6
    MEASURED = 7
    UNSURE = 8  # It has a time, but its method cannot vouch for that.

    @property
    def text(self) -> str:
        return self.name.lower().replace("_", " ")


class Method(IntEnum):
    """How a cell was timed. The numbers are stored in results and caches."""

    NONE = 0  # It was not, or the result does not say.
    EVENTS = 1
    EXTRAPOLATED = 2  # Events, on the start of a long pipeline, or on one of many nodes that are alike.
    ROUNDS = 3
    SAMPLED = 4  # Rounds, on a sample of a long loop.
