"""The files in which a cluster already describes its network."""
