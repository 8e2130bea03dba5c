"""The method for large cells: clocks advance round by round, without events, on a sample of each long loop."""
