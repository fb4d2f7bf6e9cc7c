"""paper/: the tables and figures that the benchmarks declare, pivoted from a run or a sweep."""
