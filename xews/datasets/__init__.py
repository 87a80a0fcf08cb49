"""Simulated data whose true stability is known. Nothing here is observed or downloaded."""

from xews.datasets.multiscale import exact_eigenvalues, multiscale_system
from xews.datasets.wake import mean_field_wake
from xews.datasets.wind import simulated_wind

__all__ = ["exact_eigenvalues", "mean_field_wake", "multiscale_system", "simulated_wind"]
