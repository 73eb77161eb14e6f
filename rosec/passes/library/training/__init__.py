"""What `--train` adds to a host's library: optimisers, checkpoints, and the means of losses."""
