"""What the GPU does, as functions of a builder. Every front end builds its meanings from these."""
