"""The `kernelkit` command."""
