"""The included compiler, from linalg to ROCDL."""
