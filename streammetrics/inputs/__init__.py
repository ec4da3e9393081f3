"""Conversion of array-like inputs to validated NumPy arrays."""
