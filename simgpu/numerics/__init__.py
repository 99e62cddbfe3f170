"""Number formats, conversions and arithmetic, bit for bit: arrays in, arrays out."""
