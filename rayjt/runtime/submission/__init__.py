"""Commands as Ray jobs, for `rayjt submit`."""
