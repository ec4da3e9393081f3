"""Counts of pairs of labels."""
