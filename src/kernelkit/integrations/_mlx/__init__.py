"""What stands behind `kernelkit.integrations.mlx`."""
