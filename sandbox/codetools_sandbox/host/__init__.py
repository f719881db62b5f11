"""The sandbox's side in your process. `pool` gives workers, and `conversation` talks with one and trusts none of it."""
