"""Writes and verifies datasets."""
