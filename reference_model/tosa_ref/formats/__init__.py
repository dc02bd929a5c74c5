"""Graphs, tensors and test descriptors, to and from files."""
