"""Follows poison and uninitialised memory, and reports them where they come to matter."""
