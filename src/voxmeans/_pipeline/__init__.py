"""One run from files to files: jobs, batches, resuming and scratch space."""
