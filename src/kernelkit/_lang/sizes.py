def align_up(offset: int, alignment: int) -> int:
    return -(-offset // alignment) * alignment
