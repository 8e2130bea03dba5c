"""Runs the benchmarks, and prints their figures in Markdown. Each is also a module with options of its own."""

import argparse
import subprocess
import sys

PARTS = (
    "speed",
    "full_nodes",
    "growth",
    "fast_error",
    "large_cells",
    "node_aware",
    "scale",
    "catalogue",
    "orchestrator",
    "traces",
    "commands",
    "workloads",
    "audit",
    "accuracy",
    "testbed",
    "application",
)

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
statuses = []
for part in parser.parse_args().only:
    print(f"\n# {part}\n", flush=True)
    statuses.append(subprocess.run([sys.executable, "-m", f"benchmarks.{part}"]).returncode)
sys.exit(any(statuses))
