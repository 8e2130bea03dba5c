"""SimGrid's SMPI, which takes flags and no file."""
