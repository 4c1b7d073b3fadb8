"""The `tensorwell-model` command."""
