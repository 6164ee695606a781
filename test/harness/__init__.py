"""Builds gpuagg, runs it in throwaway clusters and compares its answers with PostgreSQL's."""
