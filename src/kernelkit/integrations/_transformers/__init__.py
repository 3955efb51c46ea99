"""The parts of `kernelkit.integrations.transformers`."""
