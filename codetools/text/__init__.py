"""Words: `descriptions` and `reply` are for the model, `display` is for people, and `plain` is for JSON."""
