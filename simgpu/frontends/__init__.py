"""Translates the languages that kernels come in into programs."""
