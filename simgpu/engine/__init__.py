"""Runs decoded programs: batches of waves, masks, the scheduler, memory and observers."""
