"""The table of custom forms, a file per dialect, each loaded on first use. `form.py` explains the notation."""
