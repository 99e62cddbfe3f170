"""The operations that run on the matrix cores. All of them come down to `issue.issue`."""
