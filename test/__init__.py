"""Tests, and the throwaway clusters that they, the demo and the benchmark run in."""
