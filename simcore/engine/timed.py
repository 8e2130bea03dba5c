"""Times, and how far their methods can vouch for them."""

from typing import NamedTuple

import numpy as np

from simcore.status import Method

PILE_UP = "messages that do not wait for their receivers pile up on links"
UNEVEN = "a sample of its messages is unlike the whole"
OUT_OF_STEP = "its ranks are not in step, and it has too many messages to follow one by one"
UNSETTLED = "its pipeline has too many segments to follow one by one, and the first ones do not tell its pace"


class Timed(NamedTuple):
    """A cell's time."""

    seconds: float
    method: Method
    doubt: str = ""  # why the method cannot vouch for it


class Estimate(NamedTuple):
    """The time of a part of a schedule, found by rounds."""

    seconds: float
    method: Method
    doubtful: float = 0.0  # the seconds that rest on a weak premise, so that events should time the cell if they can
    unsure: float = 0.0  # those of them that are known to go wrong by much
    reason: str = PILE_UP  # for those

    def distrusted(self, reason: str) -> "Estimate":
        return self._replace(doubtful=np.inf, unsure=np.inf, reason=reason)
