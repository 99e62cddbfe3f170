"""The included compiler, from linalg to machine code. `pipeline.py` runs its passes, and `passes.py` lists them."""
