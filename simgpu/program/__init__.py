"""The one form that every kernel is translated into: SSA values, steps and basic blocks. It knows no input language."""
