import numpy as np

import kernelkit as kk

PRELUDE = "#include <metal_stdlib>\nusing namespace metal;\n"


def metal(source, name=None, **options):
    """The source starts on line 3."""
    return kk.kernel(PRELUDE + source, name, language="metal", **options)


def results(device, body, count=32, dtype="float", before="", block=None):
    """What `count` threads store in `out[i]`."""
    kernel = metal(
        f"{before}\nkernel void run(device {dtype}* out, uint i [[thread_position_in_grid]],"
        f" uint lane [[thread_index_in_simdgroup]]) {{ {body} }}"
    )
    out = np.zeros(count, {"float": np.float32, "int": np.int32, "uint": np.uint32}[dtype])
    kernel(out, threads=count, block=block or min(count, 256), device=device)
    return out


def values(device, *expressions, dtype="float", before="", setup=""):
    """Of expressions that one thread evaluates."""
    stores = "".join(f"out[{number}] = {text};" for number, text in enumerate(expressions))
    return results(device, f"if (i) return; {setup} {stores}", len(expressions), dtype, before).tolist()
