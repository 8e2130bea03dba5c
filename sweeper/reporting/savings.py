"""What a workload is predicted to gain under its table, in sentences."""

from simcore.units import format_time
from sweeper.experiment.workloads import ALL_RANKS
from sweeper.inputs.profile import Profile
from sweeper.inputs.wording import value_text
from sweeper.results.winners import TIE
from sweeper.selection.selection import Replayed

_UNEXPLAINED = 1.25  # Within this factor, a recorded time agrees with the simulated one.


def replay_note(replay: Replayed) -> str:
    place = ", ".join(value_text(name, at) for name, at in replay.place.items() if name != "workload")
    if replay.profile:
        return f"On {place}, {_saving_note(replay, replay.profile)}"
    loss = " What wins a call alone loses in the application, so keep the default there."
    return (
        f"Replayed on {place}, {replay.place['workload']} takes {format_time(replay.seconds)}, and "
        f"{format_time(replay.default_seconds)} in a plain run: a gain of {replay.gain:.2f}x."
        + (loss if replay.gain * TIE < 1 else "")
        + f" {ALL_RANKS}"
    )


def _saving_note(replay: Replayed, profile: Profile) -> str:
    (least, most), whole = replay.saved_seconds, profile.whole_seconds
    what = "the run" if profile.job.run_seconds else "the time in collectives"
    ends = (least, most) if most > _UNEXPLAINED * least > 0 else (most,)
    shares, times = " to ".join(f"{end / whole:.1%}" for end in ends), " to ".join(map(format_time, ends))
    said = f"the table is predicted to save {shares} of {what}: {times} of {format_time(whole)}."
    if len(ends) > 1:
        said += (
            " The calls were recorded as slower than they are simulated. The lower figure holds if the difference is "
            "waiting for late ranks, and the higher one if the platform is too fast."
        )
    if not profile.job.run_seconds:
        said += " For a share of the whole run, add the column run_seconds."
    if not profile.job.job_ranks:
        job = f"{profile.nodes:,} x {profile.ranks_per_node:,} ranks"
        said += f" Without the columns job_ranks and job_nodes, the job is taken to be {job}."
    return said
