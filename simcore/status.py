"""What became of a cell."""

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

    @property
    def text(self) -> str:
        return self.name.lower().replace("_", " ")
