"""What outlasts a script: its journal, and the stores that keep it."""
