"""Result folders: `timings.nc` and `config.yaml`."""
