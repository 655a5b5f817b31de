"""Tasks, runs, comparisons, sweeps and fits. Its public names are in `pwrl` itself."""

__all__: list[str] = []
