"""Recording what a kernel did, and explaining it."""
