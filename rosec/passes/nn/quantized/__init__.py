"""What the passes over quantised networks share."""
