"""From a config and the files that it names to a checked experiment in base units."""
