"""Runs a program: device memory, batches of workgroups, the scheduler, the interpreter and the observer interface."""
