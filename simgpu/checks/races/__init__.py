"""The race check. `docs/races.md` says how it works, and `check` is where it begins."""
