"""Graphs: the one graph type, lattices, conversions and file readers."""
