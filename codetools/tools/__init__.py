"""Tools: reading their definitions, their contracts, and the catalog in which scripts find them."""
