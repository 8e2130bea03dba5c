"""From calibration to timed runs of real MPI libraries. docs/accuracy.md reports the figures."""
