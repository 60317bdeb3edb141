"""Kernels: plain Python over the vocabulary in `primitives`, compiled for each device."""
