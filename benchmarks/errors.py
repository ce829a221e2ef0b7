class BenchmarkError(Exception):
    """There is no figure to report."""
