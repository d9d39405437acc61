"""Seeded random distance jobs, checked and timed: `python -m benchmarks.survey --help`."""
