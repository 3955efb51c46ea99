"""Brackets and lists in the words of one declaration, where a `<` after a name always opens template arguments."""

from __future__ import annotations

from collections.abc import Sequence

from kernelkit._lang.metal.descriptions import Uncertain
from kernelkit._lang.syntax import CLOSERS


def take_group(words: Sequence[str]) -> tuple[list[str], list[str]]:
    """What is inside the bracket that `words` start with, and what follows it."""
    expected: list[str] = []
    for place, word in enumerate(words):
        in_list = expected[-1:] == [">"]
        if word in CLOSERS or (word == "<" and (in_list or not expected)):
            expected.append(CLOSERS.get(word, ">"))
        elif word == ">>" and in_list:
            return take_group([*words[:place], ">", ">", *words[place + 1 :]])
        elif expected[-1:] == [word]:
            expected.pop()
        if not expected:
            return list(words[1:place]), list(words[place + 1 :])
    raise Uncertain


def split_list(words: Sequence[str]) -> list[list[str]]:
    """At the commas outside brackets."""
    pieces: list[list[str]] = [[]]
    rest = list(words)
    while rest:
        if rest[0] in CLOSERS or rest[0] == "<":
            inside, following = take_group(rest)
            pieces[-1] += [rest[0], *inside, CLOSERS.get(rest[0], ">")]
            rest = following
        elif (word := rest.pop(0)) == ",":
            pieces.append([])
        else:
            pieces[-1].append(word)
    return pieces if words else []
