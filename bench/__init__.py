"""The demo, the benchmark and the check on real data."""
