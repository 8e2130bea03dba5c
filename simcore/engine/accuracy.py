"""What each accuracy setting allows the engine."""

from dataclasses import dataclass

from simcore.errors import InputError


@dataclass(frozen=True)
class Tolerances:
    lag: float  # how long the rates may lag behind a message's start or end, as a fraction of its lifetime
    crowd_lag: float  # in a lane with very many flows, the same as a fraction of their mean lifetime
    tie: float  # links whose fair shares differ by this fraction count as equally tight
    negligible: float  # sharing that can lengthen no message by more than this fraction is not simulated
    drift: float  # a pipeline is extrapolated if two estimates of the time differ by less than this fraction
    rounds: bool  # whether large cells may be timed by rounds


_TOLERANCES = {
    # These only merge what rounding has parted.
    "exact": Tolerances(lag=1e-10, crowd_lag=0, tie=1e-12, negligible=0, drift=0, rounds=False),
    "fast": Tolerances(lag=0.1, crowd_lag=0.05, tie=1e-12, negligible=0.02, drift=0.02, rounds=True),
}


def tolerances(accuracy: str) -> Tolerances:
    if accuracy not in _TOLERANCES:
        raise InputError(f"accuracy is {accuracy!r}; choose exact or fast")
    return _TOLERANCES[accuracy]
