"""Integer, bit and SIMD-in-a-word intrinsics, against Python's unbounded integers."""

import itertools
import operator

import numpy as np
import pytest
from elementwise import Table, random_bits, table

EDGES = [0, 1, 31, 32, 33, 0x7F, 0x800000, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF, 0x80808080, 0x7F7F7F7F]
EDGES += [0x7FFF8000, 0x80007FFF, 0x017F80FF, 0xFF0181FE]


def words():
    rng = np.random.default_rng(0)
    edges = np.array(list(itertools.product(EDGES, EDGES, EDGES[::3])), np.uint32)
    rows = np.concatenate([edges, random_bits(rng, np.uint32, 3000).reshape(-1, 3)])
    return dict(zip("abc", rows.T.copy(), strict=True))


def signed(value, width=32):
    value %= 1 << width
    return value - (value >> width - 1 << width)


def wrapped(values, width=32):
    return np.array([int(value) % (1 << width) for value in values], f"u{width // 8}")


def reverse(value, width):
    return int(f"{value:0{width}b}"[::-1], 2)


def nth_set_bit(mask, base, offset):
    positions = [base] if offset == 0 else range(base, 32) if offset > 0 else range(base, -1, -1)
    found = [position for position in positions if mask >> position & 1]
    index = max(abs(offset) - 1, 0)
    return found[index] if index < len(found) else -1


def permute_bytes(a, b, selectors):
    pool = (b << 32 | a).to_bytes(8, "little")
    return int.from_bytes(bytes(pool[selectors >> 4 * i & 7] for i in range(4)), "little")


@table
def scalars():
    inputs = words()
    a, b, c = (values.astype(np.uint64) for values in inputs.values())
    cases = Table({**inputs, "p": a << 32 | b, "q": c << 32 | a})
    rows = list(zip(*(values.tolist() for values in cases.inputs.values()), strict=True))

    def add(expression, function, width=32):
        """`function` takes the first inputs; or the 64-bit ones, if the expression is about those."""
        start = 3 if "p" in function.__code__.co_varnames else 0
        stop = start + function.__code__.co_argcount
        cases.add(expression, wrapped([function(*row[start:stop]) for row in rows], width))

    add("__popc(a)", lambda a: a.bit_count())
    add("__popcll(p)", lambda p: p.bit_count())
    add("__clz(a)", lambda a: 32 - a.bit_length())
    add("__clzll(p)", lambda p: 64 - p.bit_length())
    add("__ffs(a)", lambda a: (a & -a).bit_length())
    add("__ffsll(p)", lambda p: (p & -p).bit_length())
    add("__fns(a, b & 31, int(c % 41) - 20)", lambda a, b, c: nth_set_bit(a, b & 31, c % 41 - 20))
    add("__brev(a)", lambda a: reverse(a, 32))
    add("__brevll(p)", lambda p: reverse(p, 64), 64)
    add("__nv_bswap16(a)", lambda a: int.from_bytes((a & 0xFFFF).to_bytes(2, "little")), 16)
    add("__nv_bswap32(a)", lambda a: int.from_bytes(a.to_bytes(4, "little")))
    add("__nv_bswap64(p)", lambda p: int.from_bytes(p.to_bytes(8, "little")), 64)
    add("__byte_perm(a, b, c)", permute_bytes)
    add("__funnelshift_l(a, b, c)", lambda a, b, c: (b << 32 | a) << c % 32 >> 32)
    add("__funnelshift_r(a, b, c)", lambda a, b, c: (b << 32 | a) >> c % 32)
    for shift, amount in [("c", lambda c: min(c, 32)), ("c % 40", lambda c: min(c % 40, 32))]:
        shifts = [(b << 32 | a, amount(c)) for a, b, c, _, _ in rows]
        cases.add(f"__funnelshift_lc(a, b, {shift})", wrapped(value << by >> 32 for value, by in shifts))
        cases.add(f"__funnelshift_rc(a, b, {shift})", wrapped(value >> by for value, by in shifts))
    add("__mul24(a, b)", lambda a, b: signed(a, 24) * signed(b, 24))
    add("__umul24(a, b)", lambda a, b: (a & 0xFFFFFF) * (b & 0xFFFFFF))
    add("__mulhi(a, b)", lambda a, b: signed(a) * signed(b) >> 32)
    add("__umulhi(a, b)", lambda a, b: a * b >> 32)
    add("__mul64hi(p, q)", lambda p, q: signed(p, 64) * signed(q, 64) >> 64, 64)
    add("__umul64hi(p, q)", lambda p, q: p * q >> 64, 64)
    add("__sad(a, b, c)", lambda a, b, c: abs(signed(a) - signed(b)) + c)
    add("__usad(a, b, c)", lambda a, b, c: abs(a - b) + c)
    add("__hadd(int(a), int(b))", lambda a, b: (signed(a) + signed(b)) // 2)
    add("__rhadd(a, b)", lambda a, b: (signed(a) + signed(b) + 1) // 2)
    add("__uhadd(a, b)", lambda a, b: (a + b) // 2)
    add("__urhadd(a, b)", lambda a, b: (a + b + 1) // 2)
    add("abs(int(a))", lambda a: abs(signed(a)))
    add("abs(short(a))", lambda a: abs(signed(a, 16)))
    for expression in ("abs(long(p))", "labs(p)", "llabs(p)"):
        add(expression, lambda p: abs(signed(p, 64)), 64)

    a, b, _, p, q = cases.inputs.values()
    for name, pick in [("min", np.minimum), ("max", np.maximum)]:
        cases.add(f"{name}(int(a), int(b))", pick(a.view(np.int32), b.view(np.int32)))
        cases.add(f"{name}(short(a), short(b))", pick(a.astype(np.int16), b.astype(np.int16)).astype(np.int32))
        for expression in (f"{name}(a, b)", f"{name}(int(a), b)", f"{name}(a, int(b))", f"u{name}(a, b)"):
            cases.add(expression, pick(a, b))
        for expression in (f"{name}(long(p), long(q))", f"ll{name}(p, q)"):
            cases.add(expression, pick(p.view(np.int64), q.view(np.int64)))
        for expression in (f"{name}((long long)p, q)", f"{name}(size_t(p), long(q))", f"ull{name}(p, q)"):
            cases.add(expression, pick(p, q))
    return cases


def lanes(values, sign, count):
    return values.view(f"{'i' if sign == 's' else 'u'}{4 // count}").reshape(-1, count).astype(np.int64)


def pack(values):
    return values.astype(f"u{4 // values.shape[1]}").view(np.uint32).ravel()


@table
def packed():
    prelude = """
    template <class T> __device__ T as(unsigned word) { T v; memcpy(&v, &word, 4); return v; }
    #define FLAG(call) [&] { bool high = false, low = false; call; return 2 * high + low; }()
    #define VALUE(call) [&] { [[maybe_unused]] bool high, low; return call; }()
    """
    cases = Table(words(), prelude)
    for count, sign in itertools.product((2, 4), "su"):
        a, b, _ = (lanes(values, sign, count) for values in cases.inputs.values())
        low = -(1 << 32 // count - 1) if sign == "s" else 0
        high = low + (1 << 32 // count) - 1
        binary = {
            f"add{sign}s": np.clip(a + b, low, high),
            f"sub{sign}s": np.clip(a - b, low, high),
            f"absdiff{sign}": abs(a - b),
            f"avg{sign}": np.sign(a + b) * ((abs(a + b) + 1) // 2),
            f"min{sign}": np.minimum(a, b),
            f"max{sign}": np.maximum(a, b),
        }
        relations = {name + sign: getattr(operator, name) for name in ("lt", "le", "gt", "ge")}
        if sign == "u":
            binary |= {"add": a + b, "sub": a - b, "haddu": (a + b) // 2}
            relations |= {"eq": operator.eq, "ne": operator.ne}
        else:
            unary = {"abs": abs(a), "absss": abs(a).clip(0, high), "neg": -a, "negss": (-a).clip(low, high)}
            for name, want in unary.items():
                cases.add(f"__v{name}{count}(a)", pack(want))
        for name, holds in relations.items():
            binary |= {f"set{name}": holds(a, b) * 1, f"cmp{name}": holds(a, b) * -1}
        for name, want in binary.items():
            cases.add(f"__v{name}{count}(a, b)", pack(want))
        cases.add(f"__vsad{sign}{count}(a, b)", abs(a - b).sum(axis=1).astype(np.uint32))

    a, b, c = cases.inputs.values()
    for sign, scalar, prefix in [("s", "int", ""), ("u", "unsigned", "u")]:
        for name, count, part, vector in [
            ("__dp4a", 4, slice(4), "char4"),
            ("__dp2a_lo", 2, slice(2), "short2"),
            ("__dp2a_hi", 2, slice(2, 4), "short2"),
        ]:
            want = ((lanes(a, sign, count) * lanes(b, sign, 4)[:, part]).sum(axis=1) + c).astype(np.uint32)
            cases.add(f"{name}({scalar}(a), {scalar}(b), {scalar}(c))", want)
            cases.add(f"{name}(as<{prefix}{vector}>(a), as<{prefix}char4>(b), {scalar}(c))", want)

    picks = {"min": np.minimum, "max": np.maximum}
    for name, sign, (count, shape) in itertools.product(picks, "su", [(1, "32"), (2, "16x2")]):
        pick = picks[name]
        a, b, c = (lanes(values, sign, count) for values in cases.inputs.values())
        three_way = {
            f"__vi{name}3_{sign}{shape}": pick(pick(a, b), c),
            f"__viadd{name}_{sign}{shape}": pick(lanes(pack(a + b), sign, count), c),
        }
        for function, want in three_way.items():
            cases.add(f"{function}(a, b, c)", pack(want))
            if sign == "s":
                cases.add(f"{function}_relu(a, b, c)", pack(want.clip(0)))
        if sign == "s":
            cases.add(f"__vi{name}_s{shape}_relu(a, b)", pack(pick(a, b).clip(0)))
        call = f"__vib{name}_{sign}{shape}(a, b, {'&high, ' * (count - 1)}&low)"
        cases.add(f"VALUE({call})", pack(pick(a, b)))
        cases.add(f"FLAG({call})", ((pick(a, b) == a) @ [1, 2][:count]).astype(np.int32))
    return cases


TABLES = [scalars, packed]


@pytest.mark.parametrize("build", TABLES)
def test_results_are_exact(build, device):
    build().check(device)


@pytest.mark.gpu
@pytest.mark.parametrize("build", TABLES)
def test_cpu_gives_the_bits_of_the_gpu(build):
    build().check_cpu_against_gpu()
