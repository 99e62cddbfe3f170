"""What structured operations share. They run a tile of their loop nest at a time, as vectors."""
