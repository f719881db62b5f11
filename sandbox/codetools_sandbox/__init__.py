"""Runs one untrusted script in one confined process. It knows "call this name with these values", and no schemas.

    host/       the fork server's owner, the pool, one run's conversation   (in your process)
    worker/     the scheduler, the `tools` proxy, guards, module facades    (in the confined process)
    confine/    rlimits, seccomp, Landlock; a Job Object on Windows
    language/   the rules as tables, the validator, the transformer, diagnostics
    (top)       limits, outcomes, values and frames, which both sides share

Imports point down this list, and `host` and `worker` never import each other.
"""
