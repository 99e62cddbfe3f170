"""Finds the instructions that come too soon: before a wait has completed their load, or too few wait states on."""
