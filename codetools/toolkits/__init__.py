"""Ready toolkits."""
