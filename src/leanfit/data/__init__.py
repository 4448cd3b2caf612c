"""From files, tables and formulas to a Problem."""
