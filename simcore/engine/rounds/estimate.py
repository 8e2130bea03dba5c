"""A time found without events, and how far it can be trusted."""

from typing import NamedTuple

from simcore.status import Method


class Estimate(NamedTuple):
    seconds: float
    method: Method
    doubtful: float = 0.0  # the seconds that rest on a weak premise, so that events should time the cell if they can
    unsure: float = 0.0  # those of them that are known to go wrong by much
    reason: str = ""  # for `unsure`


PILE_UP = "messages that do not wait for their receivers pile up on links"
UNEVEN = "a sample of the loop does not send what the whole does"
OUT_OF_STEP = "its ranks are not in step, and it has too many messages to follow one by one"
