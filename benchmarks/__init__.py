"""Measurements of Kuntur beside HTCondor. docs/performance.md has the method and the figures."""
