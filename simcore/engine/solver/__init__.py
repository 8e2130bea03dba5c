"""Finds when each vertex of a dependency graph ends. Of the graph folder it knows only `form`."""
