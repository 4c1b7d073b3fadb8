"""What the rest of the package shares. Nothing here knows of tensors or plans."""
