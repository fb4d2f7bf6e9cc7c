"""The audit: recovery in each channel, and one verdict. The channels' probes are with the benchmarks."""
