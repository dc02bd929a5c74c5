"""Passes: they analyse a graph or make a new one from it, and never change the one given."""
