"""The inside of the confined process. `server` is the way in, and `namespace` lists all that a script is given.

A worker serves one script or one session, so these modules keep that script's state at module level.
"""
