"""Kernels written once, and the devices that run them."""
