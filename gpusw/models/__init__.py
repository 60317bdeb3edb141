"""Ising, Potts and random-cluster models, and their reductions."""

from gpusw.models.random_cluster import RandomCluster
from gpusw.models.spin_models import Ising, Potts, SpinModel

Model = SpinModel | RandomCluster

__all__ = ["Ising", "Model", "Potts", "RandomCluster", "SpinModel"]
