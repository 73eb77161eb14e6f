"""What `tile-fields` builds on."""
