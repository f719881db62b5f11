"""Runs scripts and makes their calls. docs/code-map.md follows one script and one call through these modules."""
