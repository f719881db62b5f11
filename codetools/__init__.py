"""Code mode for LLM agents: wrap tools, search them, and run scripts that call them."""
