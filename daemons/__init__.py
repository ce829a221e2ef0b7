"""The daemons. Run one with `python -m kuntur.daemons.NAME`; none of their names is public."""

__all__: list[str] = []
