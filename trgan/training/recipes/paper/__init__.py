"""Training recipes of TrGAN as published. See `docs/paper.md`."""
