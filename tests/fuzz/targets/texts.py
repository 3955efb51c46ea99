"""What the targets that read source share."""

import re
from pathlib import Path

import kernelkit as kk

SEEDS = Path(__file__).parents[1] / "seeds"
_PIECE = re.compile(rb"\s*(?:\w+|::|->|\#\#|<<|>>|&&|\|\||\.\.\.|[<>=!+-]=|\S)")
_BRACKETS = {b"(": b")", b"[": b"]", b"{": b"}"}


def samples(name):
    """A file of seeds has a line of dashes between them."""
    return re.split(rb"(?m)^// -+\n", (SEEDS / name).read_bytes())


def pieces_of(*texts):
    return [piece for text in texts for piece in _PIECE.findall(text)]


def _group(pieces, generator):
    """A short run with its brackets paired, since a parser sees little of a text in which they are not."""
    start = stop = generator.randrange(len(pieces))
    length, awaited = generator.choice((0, 1, 1, 1, 2, 3, 8)), []
    while stop < len(pieces) and (awaited or stop < start + length):
        text = pieces[stop].strip()
        if text in _BRACKETS:
            awaited.append(_BRACKETS[text])
        elif text in _BRACKETS.values() and not (awaited and awaited.pop()):
            break
        stop += 1
    return slice(start, stop)


def mangled(data, generator, vocabulary):
    """Drops, repeats and replaces runs of tokens, and now and then cuts the text short or changes a byte."""
    pieces = pieces_of(data)
    for _ in range(generator.choice((1, 1, 2, 3))):
        pieces = pieces or [b" "]
        donor = generator.choice((pieces, vocabulary))
        pieces[_group(pieces, generator)] = donor[_group(donor, generator)] * generator.choice((1, 1, 1, 2))
    data = b"".join(pieces)
    place, chance = generator.randrange(len(data) + 1), generator.random()
    if chance < 0.1:
        return data[:place] + (generator.randbytes(1) + data[place + 1 :]) * (chance < 0.06)
    return data


def leaves_its_folder(data):
    """A fuzzer has no business with the machine's other files."""
    return bool(re.search(rb'["<]\s*/|\.\./', data.replace(b"\0", b"")))


def check_refusal(error):
    """It can be printed, and shows the line that it names."""
    message = str(error)
    assert message.encode()
    if isinstance(error, kk.CompileError) and error.line is not None:
        assert f"{error.file}:{error.line}" in message and error.text is not None
        assert not error.text.strip() or message.endswith("^")
