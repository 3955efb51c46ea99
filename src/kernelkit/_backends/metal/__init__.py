"""Apple GPUs, through PyObjC. Every call into Apple's frameworks is in api.py."""
