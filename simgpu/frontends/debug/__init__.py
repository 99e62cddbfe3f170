"""Debug information in text. It is read only for the lines that a report asks about, so reading is no slower."""
