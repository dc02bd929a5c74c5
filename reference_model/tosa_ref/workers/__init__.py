"""Threads, worker processes, and other people's programs within limits of time and output."""
