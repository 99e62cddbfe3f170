"""The vector ALU."""
