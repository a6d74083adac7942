"""General utilities: atomic writes, thread pools, startup tuning and optional dependencies."""
