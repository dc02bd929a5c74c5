"""Hunting for a backend's bugs with random graphs."""

from tosa_ref.conformance.fuzz.campaign import Campaign, Failure, fuzz
from tosa_ref.conformance.fuzz.graphs import GraphSource

__all__ = ["Campaign", "Failure", "GraphSource", "fuzz"]
