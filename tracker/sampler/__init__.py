"""Reversible-jump sampling of the window's lineage, where belief propagation leaves doubt."""
