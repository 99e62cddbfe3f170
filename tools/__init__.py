"""Scripts that make the tables in isa/."""
