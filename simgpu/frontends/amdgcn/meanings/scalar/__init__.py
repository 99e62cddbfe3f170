"""The scalar ALU, and program control."""
