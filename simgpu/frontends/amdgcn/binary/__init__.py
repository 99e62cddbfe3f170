"""Machine code as a binary: its containers, and its listing."""
