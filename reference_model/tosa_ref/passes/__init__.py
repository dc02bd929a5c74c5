"""Passes: they analyse a graph or make a new one from it, and never change the one given."""

from tosa_ref.passes.memory import MemoryPlan, plan_memory
from tosa_ref.passes.pipeline import Optimized, optimize
from tosa_ref.passes.profiling import Profile, profile

__all__ = ["MemoryPlan", "Optimized", "Profile", "optimize", "plan_memory", "profile"]
