"""Benchmarks on randomly generated cases, which avoids selection bias."""
