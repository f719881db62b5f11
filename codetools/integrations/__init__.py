"""SDKs, MCP and HTTP. Each library is imported only when it is used."""
