"""Kernels that the CPU cuts into loops at their barriers mean what they mean on fibers and on a GPU."""

import random

import numpy as np
import pytest

import kernelkit as kk

BLOCK, GRID = (12, 4, 2), 3


class Generator:
    """Race-free kernels, full of what the cutting has to get right: scopes, shadows, returns and updates."""

    def __init__(self, seed):
        self.random = random.Random(seed)

    def value(self, names, depth=2):
        if not depth or self.random.random() < 0.3:
            return self.random.choice([*names, f"{self.random.randrange(9)}u"])
        left, right = self.value(names, depth - 1), self.value(names, depth - 1)
        return self.random.choice([f"({left} + {right})", f"({left} * 3u ^ {right})", f"min({left}, {right})"])

    def test(self, names):
        return f"{self.value(names, 1)} % {self.random.choice([2, 5, 64])}u < {self.random.choice([1, 3, 40])}u"

    def block(self, scope, depth):
        """`scope` says of each variable whether all threads agree on it."""
        scope, own, lines = dict(scope), set(), []
        for _ in range(self.random.randrange(4, 9)):
            uniform = [name for name in scope if scope[name]] + ["blockIdx.x"]
            every = [*scope, "threadIdx.x", "threadIdx.y"]
            varying = [name for name in scope if not scope[name] and name != "t"]
            name, choice = self.random.choice("abcdef"), self.random.randrange(11)
            if choice < 3 and name not in own:
                own.add(name)
                names = [other for other in (uniform if choice == 0 else every) if other != name]
                lines.append(f"unsigned {name} = {self.value(names)}{' + s[t]' * (choice == 2)};")
                scope[name] = choice == 0
            elif choice == 3:
                target = self.random.choice([other for other in scope if other not in "tk"])
                lines.append(f"{target} += {self.value(uniform if scope[target] else every)};")
            elif choice == 4:
                lines.append(f"if ({self.test(every)}) {self.random.choice(varying)} ^= {self.value(every)};")
            elif choice == 5:
                lines.append(f"s[t] = {self.value(every)}; __syncthreads(); sum += s[(t + 7) % 96]; __syncthreads();")
            elif choice == 6 and depth:
                body = self.block(scope | {"k": True}, depth - 1)
                lines.append(f"for (unsigned k = 0; k < n % 3 + 1 && k < 3; ++k) {{ {body} __syncthreads(); }}")
            elif choice == 7 and depth:
                first, second = self.block(scope, depth - 1), self.block(scope, depth - 1)
                lines.append(f"if ({self.test(uniform)}) {{ {first} __syncthreads(); }} else {{ {second} }}")
            elif choice == 8:
                lines.append(f"if ({self.value(every)} % 13u == 5u) return;")
            elif choice == 9:
                lines.append(f"bump({self.random.choice(varying)});" if self.random.random() < 0.3 else "*out += sum;")
            else:
                lines.append(f"*out = *out * 31u + {self.value(every)};")
        return "\n".join([*lines, f"*out = *out * 31u + {' + '.join(scope)};"])

    def kernel(self, name):
        return f"""__global__ void {name}(unsigned* out, unsigned n) {{
            __shared__ unsigned s[96];
            const unsigned t = (threadIdx.z * 4 + threadIdx.y) * 12 + threadIdx.x;
            out += blockIdx.x * 96 + t;
            unsigned sum = s[t] = t;
            __syncthreads();
            {self.block({"t": False, "sum": False, "n": True}, 2)}
        }}"""


def forms_on_the_cpu(program):
    compiler = kk.device("cpu")._backend.compiler
    return [program[name]._instances.build(compiler, {}).kernel.details["form"] for name in program.names]


def results(program, device):
    outputs = np.zeros((len(program.names), GRID * 96), np.uint32)
    for name, out in zip(program.names, outputs, strict=True):
        program[name](out, 5, grid=GRID, block=BLOCK, device=device)
    return outputs


@pytest.mark.parametrize("seed", range(3))
def test_random_kernels(device, seed):
    generator = Generator(seed)
    source = "__device__ void bump(unsigned& x) { ++x; }\n" + "\n".join(generator.kernel(f"k{n}") for n in range(6))
    cut, on_fibers = kk.program(source), kk.program(source, optimize=False)
    np.testing.assert_array_equal(results(cut, device), results(on_fibers, "cpu"))
    assert forms_on_the_cpu(cut).count("block") >= 3
    assert set(forms_on_the_cpu(on_fibers)) == {"fiber"}


TRAPS = {
    "a write through a reference": ("unsigned a = 1; bump(a); __syncthreads(); *out = a;", "2"),
    "an address that outlives a barrier": (
        "unsigned a = t, *p = &a; __syncthreads(); *p += 1; *out = a;",
        "t + 1",
    ),
    "an array and a pointer into it": (
        "unsigned v[2] = {t, 7}, *p = v; __syncthreads(); p[1] = t; *out = v[0] + v[1];",
        "2 * t",
    ),
    "a uniform that changes later": ("unsigned a = t + n; n += 1; __syncthreads(); *out = a + n;", "t + 11"),
    "a shadowed input": ("unsigned a = t + n; { unsigned n = 1; __syncthreads(); *out = a + n; }", "t + 6"),
    "a shadowed constant": (
        "const unsigned N = twice(4); __shared__ char c[N]; __syncthreads(); *out = sizeof c;",
        "8",
    ),
    "a shared scalar": (
        "__shared__ unsigned m; m = 1; __syncthreads(); unsigned a = m; __syncthreads(); m = 2; *out = a;",
        "1",
    ),
    "a changeable global": (
        "unsigned a = g + t; __syncthreads(); g = 3; __syncthreads(); *out = a; __syncthreads(); g = 0;",
        "t",
    ),
    "a break": ("for (int i = 0; i < 9; ++i) { __syncthreads(); if (i == 4) break; *out += 1; }", "4"),
    "a return as the only exit": ("for (;;) { __syncthreads(); if (++*out == 3) return; }", "3"),
    "a barrier in a function": ("s[t] = t; wait(); *out = s[95 - t]; __syncthreads();", "95 - t"),
    "a reference": ("unsigned& r = s[t]; r = t; __syncthreads(); *out = r;", "t"),
    "a pointer to an array": (
        "typedef unsigned U; s[t] = t; U (*rows)[2] = (U(*)[2])s; __syncthreads(); *out = rows[1][1];",
        "3",
    ),
    "an object that knows its address": (
        "Knot knot; __syncthreads(); *knot.self = t; *out = knot.value;",
        "t",
    ),
    "an address in brackets": ("float v = 0; *(unsigned*)&(v) = t; __syncthreads(); *out = __float_as_uint(v);", "t"),
    "a cast to a reference": ("int v = t; bump((unsigned&)v); __syncthreads(); *out = v;", "t + 1"),
    "a write that casts const away": ("unsigned v = 0; load(v, t); __syncthreads(); *out = v;", "t"),
    "an overload for const": ("unsigned v = t; maybe_bump(v); __syncthreads(); *out = v;", "t + 1"),
    "an address from a function": ("unsigned v = 2 * t; auto p = find(v); __syncthreads(); *out = *p;", "2 * t"),
    "a read behind a cast": (
        "unsigned* p = s + t; *p = t; unsigned v = (const Word)*p; __syncthreads(); *p = 0; *out = v;",
        "t",
    ),
    "the source's own max": ("s[t] = t; unsigned v = max(s + t); __syncthreads(); s[t] = 0; *out = v;", "t"),
    "an attribute": ("{ [[maybe_unused]] unsigned n = t; __syncthreads(); *out = n; }", "t"),
    "an aggregate that points at itself": ("Pair b = {{t}, b.values}; __syncthreads(); *out = *b.first;", "t"),
    "an array in a parameter": ("unsigned* q = pair.values; *q += t; __syncthreads(); *out = *q;", "t + 1"),
    "a function whose name starts as labels do": ("*out = lane_after(t); __syncthreads();", "t ^ 1"),
    "a scattered test": (
        "if (t % 5 == 1 || (t > 20 && t < 70)) *out = 1;",
        "(t % 5 == 1) | (t > 20) & (t < 70)",
    ),
}
HELPERS = """
constexpr unsigned N = 2;
__device__ unsigned g;
struct Knot { unsigned value, *self; __device__ Knot() : self(&value) {} };
__device__ constexpr unsigned twice(unsigned x) { return 2 * x; }
__device__ void bump(unsigned& x) { ++x; }
typedef unsigned Word;
struct Pair { unsigned values[1], *first; };
template <class T> __device__ void load(T& to, unsigned from) { memcpy((void*)&to, &from, sizeof from); }
__device__ void maybe_bump(unsigned& x) { ++x; }
__device__ void maybe_bump(const unsigned& x) {}
__device__ const unsigned* find(const unsigned& x) { return &x; }
__device__ unsigned max(const unsigned* x) { return *x; }
extern "C" __device__ __noinline__ unsigned lane_after(unsigned x) { return __shfl_xor_sync(~0u, x, 1); }
__device__ void wait() { __syncthreads(); }
"""


@pytest.mark.parametrize("case", TRAPS)
def test_what_could_fool_the_analysis(device, case):
    out = np.zeros(96, np.uint32)
    body, expected = TRAPS[case]
    start = "__shared__ unsigned s[96]; const unsigned t = threadIdx.x; out += t;"
    kernel = kk.kernel(f"{HELPERS}__global__ void f(unsigned* out, unsigned n, Pair pair) {{ {start} {body} }}")
    kernel(out, 5, ([1], None), grid=1, block=96, device=device)
    np.testing.assert_array_equal(out, eval(expected, {"t": np.arange(96)}))
