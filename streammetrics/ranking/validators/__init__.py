"""Validation of ranked lists, score matrices and log rows."""
