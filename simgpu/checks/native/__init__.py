"""The checks as the native tier runs them. Each only detects: its twin among the observers explains."""
