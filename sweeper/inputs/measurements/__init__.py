"""Reading the output of benchmarks, and measurements in CSV."""
