"""Bridges to Micro-Manager: planes become stacks, and stacks are taken on request."""
