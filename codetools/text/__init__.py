"""Words and names: how they are split, and which known name a wrong one was meant to be."""
