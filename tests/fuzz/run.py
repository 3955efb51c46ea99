"""Fuzzes one target with atheris, and keeps the shortest input of each kind of finding."""

import argparse
import gc
import importlib
import os
import pkgutil
import random
import signal
import sys
import tempfile
import time
import traceback
import types
from pathlib import Path

import atheris
import targets

import kernelkit as kk

_MOST_SECONDS = 20  # of CPU time, for one input
_PACKAGE = str(Path(kk.__file__).parent)


class TooSlow(BaseException):
    pass


def _interrupt(number, frame):
    raise TooSlow


def _instrument():
    """After the imports, since an editable install's finder goes before atheris's."""
    for name in ("_lang", "_tuning"):
        for module in pkgutil.walk_packages([f"{_PACKAGE}/{name}"], f"kernelkit.{name}."):
            importlib.import_module(module.name)
    for each in gc.get_objects():
        is_ours = isinstance(each, types.FunctionType) and each.__code__.co_filename.startswith(_PACKAGE)
        if is_ours and "<locals>" not in each.__code__.co_qualname:
            atheris.instrument_func(each)


def _kind_of(error):
    frames = traceback.extract_tb(error.__traceback__)
    ours = [frame for frame in frames if frame.filename.startswith(_PACKAGE)] or frames
    return f"{type(error).__name__}-{Path(ours[-1].filename).stem}-{ours[-1].lineno}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=targets.NAMES)
    parser.add_argument("folder", type=Path, help="for the corpus and the findings; a later run goes on from it")
    parser.add_argument("--minutes", type=float, default=10, help="of CPU time")
    options = parser.parse_args()
    corpus, findings = (options.folder.absolute() / options.target / name for name in ("corpus", "findings"))
    for folder in (corpus, findings):
        folder.mkdir(parents=True, exist_ok=True)
    scratch = tempfile.TemporaryDirectory(prefix="kernelkit-fuzz-")
    os.environ.update(KERNELKIT_CACHE_DIR=f"{scratch.name}/cache", KERNELKIT_CACHE_SIZE="0")
    target = importlib.import_module(f"targets.{options.target}")
    for number, seed in enumerate(seeds := target.seeds()):
        (corpus / f"seed-{number}").write_bytes(seed)
    target.check(seeds[0], Path(scratch.name))  # brings in what is imported late
    _instrument()
    signal.signal(signal.SIGVTALRM, _interrupt)
    began, shortest, outcomes = time.process_time(), {}, {True: 0, False: 0, None: 0}

    def run_one(data):
        signal.setitimer(signal.ITIMER_VIRTUAL, _MOST_SECONDS)
        try:
            outcomes[target.check(data, Path(scratch.name))] += 1
        except (Exception, TooSlow) as error:
            outcomes[None] += 1
            if len(data) < shortest.get(kind := _kind_of(error), sys.maxsize):
                shortest[kind] = len(data)
                (findings / kind).write_bytes(data)
                (findings / f"{kind}.txt").write_text(traceback.format_exc(), errors="backslashreplace")
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        if (minutes := (time.process_time() - began) / 60) >= options.minutes:
            counts = f"{sum(outcomes.values()):,} inputs, {outcomes[True]:,} accepted"
            print(f"{options.target}: {minutes:.1f} CPU minutes, {counts}; findings: {sorted(shortest)}", flush=True)
            scratch.cleanup()
            os._exit(bool(shortest))  # libFuzzer's own limit counts the clock on the wall

    def mutate(data, most, seed):
        generator = random.Random(seed)
        # The corpus drifts towards what is refused early.
        data = generator.choice(seeds) if generator.random() < 0.3 else data
        return atheris.Mutate(data, most) if generator.random() < 0.3 else target.mutate(data, generator)[:most]

    flags = ["-max_len=4096", "-len_control=0", "-timeout=300", "-rss_limit_mb=4096", f"-artifact_prefix={findings}/"]
    atheris.Setup([sys.argv[0], str(corpus), *flags], run_one, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
