"""Benchmarks against peer libraries, and memory limits. Run `python -m benchmarks --help`."""
