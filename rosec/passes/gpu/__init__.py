"""What only `--target=gpu` needs: tiles for blocks and threads, barriers, and launches."""
