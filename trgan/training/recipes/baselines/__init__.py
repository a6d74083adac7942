"""Training recipes of the baseline methods, one module per method. See `docs/survey.md`."""
