"""Exact answers, computed without importing anything from gpusw."""
