"""Right and wrong kernels that measure `tensorwell.testing.check`. Run `python -m planted_bugs`."""
