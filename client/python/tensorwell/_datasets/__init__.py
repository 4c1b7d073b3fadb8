"""Writes, verifies and reads datasets."""
