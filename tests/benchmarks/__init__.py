"""The benchmark. scripts/benchmark builds and runs it, and docs/performance.md explains it."""
