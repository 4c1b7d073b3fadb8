"""Local files, and the stores that hold datasets."""
