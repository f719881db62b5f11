"""Events, logs and traces."""
