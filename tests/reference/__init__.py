"""Checks of tensorwell against things that share no code with it: its specification, and math."""
