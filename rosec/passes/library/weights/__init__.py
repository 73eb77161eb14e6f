"""What `form-weights` builds: a set's layout and packing, and the reading and writing of files."""
