"""One package per kind of device. `base` is the contract that they all meet."""
