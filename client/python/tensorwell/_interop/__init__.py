"""Adapters for PyTorch. Each module imports it, so import them only when they are needed."""
