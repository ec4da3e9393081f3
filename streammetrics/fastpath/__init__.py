"""Optional acceleration of small calls."""
