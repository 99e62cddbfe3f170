"""One small SSA IR, with its readers and its printer."""
