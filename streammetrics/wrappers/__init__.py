"""Metrics that wrap other metrics: collections, groups, intervals and windows."""
