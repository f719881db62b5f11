"""Hands the tools to an SDK. Each SDK's module has one `export`.

`forms` is how a tool is shown to a provider, and `calls` is how a model's call is answered.
"""
