"""Reads a TensorFlow Lite model as a graph."""
