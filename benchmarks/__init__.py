"""Times gpukern beside its peers and checks every result: `python -m benchmarks --help`."""
