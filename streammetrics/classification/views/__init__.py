"""Views through which classification formulas read their states."""
