"""Benchmarks against peers, and a stress run against a high-precision oracle."""
