"""Random Metal programs full of branches and SIMD calls, and what lanes in lockstep would make of them.

A piece of a program is its text and a function that runs it, for the lanes of a mask, on one SIMD group's state.
"""

import numpy as np

LANES = np.arange(32, dtype=np.uint32)


def _for_all(value):
    return np.full(32, value, np.uint32)


def _prefix_sum(values, mask):
    return (np.cumsum(values * mask, dtype=np.uint32) - values).astype(np.uint32)


SIMD_FUNCTIONS = {
    "simd_sum({})": lambda values, mask: _for_all(values[mask].sum(dtype=np.uint32)),
    "uint(simd_sum(float({} % 64)))": lambda values, mask: _for_all((values[mask] % 64).sum()),
    "uint(simd_max(float({} % 64)))": lambda values, mask: _for_all((values[mask] % 64).max(initial=0)),
    "simd_prefix_exclusive_sum({})": _prefix_sum,
    "simd_broadcast_first({})": lambda values, mask: _for_all(values[np.argmax(mask)]),
    "uint(simd_vote::vote_t(simd_ballot({} % 2 == 0)))": lambda values, mask: _for_all(
        np.sum(1 << LANES[mask & (values % 2 == 0)], dtype=np.uint32)
    ),
}


class Generator:
    def __init__(self, random, indirect):
        """`indirect` programs call through objects and template arguments too."""
        self.random, self.indirect, self.functions, self.text, self.counters = random, indirect, [], "", 0

    def value(self, names, depth=2):
        kind = self.random.choice(["name"] * 3 + ["sum", "simd", "simd", "choice", "sum", "name", "call"] * (depth > 0))
        if kind == "name" or (kind == "call" and not self.functions):
            name = self.random.choice(names)
            return name, lambda state, mask: state[name]
        (a, first), (b, second) = self.value(names, depth - 1), self.value(names, depth - 1)
        if kind == "sum":
            return f"({a} * 3 + {b})", lambda state, mask: first(state, mask) * 3 + second(state, mask)
        if kind == "choice":
            test, holds = self.condition(names, depth - 1)

            def choose(state, mask):
                yes = holds(state, mask)
                return np.where(yes, first(state, mask & yes), second(state, mask & ~yes))

            return f"({test} ? {a} : {b})", choose
        text, function = self.random.choice(self.functions if kind == "call" else list(SIMD_FUNCTIONS.items()))
        return text.format(a), lambda state, mask: function(first(state, mask), mask)

    def condition(self, names, depth=1):
        if depth and self.random.random() < 0.25:
            (a, first), (b, second) = self.condition(names, depth - 1), self.condition(names, depth)
            is_and = self.random.random() < 0.5

            def combine(state, mask):
                left = first(state, mask)
                return left & second(state, mask & left) if is_and else left | second(state, mask & ~left)

            return f"({a} {'&&' if is_and else '||'} {b})", combine
        (text, value), modulus = self.value(names, depth), self.random.choice([2, 3, 5])
        return f"{text} % {modulus} == 0", lambda state, mask: value(state, mask) % modulus == 0

    def block(self, names, jumps, depth):
        """Running a statement gives the lanes that reach its end; those that jump are noted in the state."""
        statements = [self.statement(names, jumps, depth) for _ in range(self.random.randint(1, 3))]

        def run(state, mask):
            for _, statement in statements:
                mask = statement(state, mask)
            return mask

        text = " ".join(text for text, _ in statements)
        return text if len(statements) == 1 and text.startswith(("a ", "u ")) else f"{{ {text} }}\n", run

    def statement(self, names, jumps, depth):
        kind = self.random.choice(["assign", "assign", "jump"] + ["branch", "branch", "loop", "switch"] * (depth > 0))
        return getattr(self, kind)(names, jumps, depth - 1)

    def assign(self, names, jumps, depth):
        # `u` starts out the same for all lanes, and stays so until something makes it differ.
        target = self.random.choice(["a", "a", "u"])
        text, value = self.value(names if target == "a" else [name for name in names if name != "a"])

        def run(state, mask):
            state[target] = np.where(mask, state[target] * 5 + value(state, mask) + 1, state[target])
            return mask

        return f"{target} = {target} * 5 + {text} + 1;", run

    def jump(self, names, jumps, depth):
        kind, (test, holds) = self.random.choice(list(jumps)), self.condition(names)

        def run(state, mask):
            leaving = mask & holds(state, mask)
            state[kind] = state[kind] | leaving
            return mask & ~leaving

        return f"if ({test}) {jumps[kind]}", run

    def branch(self, names, jumps, depth):
        (test, holds), (yes, first), (no, second) = (
            self.condition(names),
            *(self.block(names, jumps, depth) for _ in "ab"),
        )
        has_else = self.random.random() < 0.5

        def run(state, mask):
            taken = holds(state, mask)
            return first(state, mask & taken) | (second(state, mask & ~taken) if has_else else mask & ~taken)

        return f"if ({test}) {yes}" + f" else {no}" * has_else, run

    def loop(self, names, jumps, depth):
        self.counters += 1
        i, (bound, limit), form = f"i{self.counters}", self.value(names, 1), self.random.choice(["for", "while", "do"])
        text, body = self.block([*names, i], jumps | {"break": "break;", "continue": "continue;"}, depth)

        def run(state, mask):
            outer, state["break"], done = (state["break"], state["continue"]), LANES > 99, LANES > 99
            state[i] = _for_all(0)
            if form != "do":
                done = mask & (limit(state, mask) % 4 == 0)
            while (mask := mask & ~done).any():
                state["continue"] = LANES > 99
                state[i] = state[i] + (form == "while")
                mask = body(state, mask) | state["continue"]
                state[i] = state[i] + (form != "while")
                done = done | (mask & (state[i] >= limit(state, mask) % 4))
            done = done | state["break"]
            state["break"], state["continue"] = outer
            return done

        return {
            "for": f"for (uint {i} = 0; {i} < {bound} % 4; {i}++) {text}",
            "while": f"uint {i} = 0; while ({i} < {bound} % 4) {{ {i}++; {text} }}",
            "do": f"uint {i} = 0; do {text} while (++{i} < {bound} % 4);",
        }[form], run

    def switch(self, names, jumps, depth):
        (text, value), cases = (
            self.value(names, 1),
            [self.block(names, jumps | {"break": "break;"}, depth) for _ in "ab"],
        )

        def run(state, mask):
            outer, state["break"], chosen = state["break"], LANES > 99, value(state, mask) % 4
            done = cases[0][1](state, mask & (chosen < 2)) | cases[1][1](state, mask & (chosen == 2))
            done, state["break"] = done | state["break"] | (mask & (chosen == 3)), outer
            return done

        return f"switch ({text} % 4) {{ case 0: case 1: {cases[0][0]} break; case 2: {cases[1][0]} }}", run

    def body(self, leave, depth):
        """A function of `a`, whose result is `a + u` wherever it leaves."""
        parts = [self.block(["a", "a", "u", "n"], {"return": leave}, depth) for _ in range(2)]

        def run(values, mask):
            state = {"a": values, "u": _for_all(6), "n": _for_all(3)} | dict.fromkeys(
                ["break", "continue", "return"], LANES > 99
            )
            for _, part in parts:
                mask = part(state, mask)
            return state["a"] + state["u"]

        return f"{{ uint u = 2 * n; {parts[0][0]} {parts[1][0]} {leave} }}\n", run

    def add_function(self):
        name, (text, run) = f"f{len(self.functions)}", self.body("return a + u;", 1)
        forms = {f"{name}({{}}, 3)": f"uint {name}(uint a, uint n) {text}"}
        forms[f"{name}().of({{}})"] = f"struct {name} {{ uint n = 3; uint of(uint a) const {text} }};"
        if self.indirect:
            forms = {f"{name}()({{}})": f"struct {name} {{ uint n = 3; uint operator()(uint a) const {text} }};"}
            forms[f"apply<{name}>({{}})"] = f"uint {name}(uint a, uint n) {text}"
            forms[f"{name}({{}})"] = f"uint {name}(uint x) {{ auto f = [](uint a, uint n) {text}; return f(x, 3); }}"
        call = self.random.choice(list(forms))
        self.text += forms[call] + "\n"
        self.functions.append((call, run))

    def program(self, count):
        """A kernel that runs the `which`-th of `count` random bodies, and the reference for each."""
        for _ in range(2):
            self.add_function()
        bodies = [self.body("{ values[i] = a + u; return; }", 3) for _ in range(count)]
        cases = "".join(f"if (which == {number}) {text}" for number, (text, _) in enumerate(bodies))
        return (
            "#include <metal_stdlib>\nusing namespace metal;\n"
            "template <uint (*F)(uint, uint)> uint apply(uint x) { return F(x, 3); }\n"
            f"{self.text}kernel void branching(device uint* values, constant uint& n, constant int& which,\n"
            f"    uint i [[thread_position_in_grid]]) {{ uint a = values[i];\n{cases}}}"
        ), [run for _, run in bodies]
