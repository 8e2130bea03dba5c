"""The name under which `selection.workloads` imports the planner."""

from sweeper.execution.plan import Planner

Maker = Planner
