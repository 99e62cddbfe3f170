"""Machine code as text. It is assembled to bytes, so that the decoder makes every instruction record."""
