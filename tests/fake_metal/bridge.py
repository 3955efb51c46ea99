"""What PyObjC and the Objective-C runtime do, and the settings of the pretended Mac."""

import ctypes
import os
import threading
import weakref
from collections import namedtuple
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import wraps


@dataclass
class Machine:
    macos: int = 15
    has_gpu: bool = True
    has_display: bool = True
    families: frozenset = frozenset({*range(1001, 1008), 2002, 5001})
    memory_bytes: int = 2 << 30
    free_bytes: int | None = None  # a buffer that is larger is not granted
    most_threads: int = 1024  # of the pipelines made from now on
    errors: list = field(default_factory=list)  # for the next command buffers: a code, or None for success
    log: list = field(default_factory=list)  # of the commands that were committed
    compiled: list = field(default_factory=list)  # the text and the options of each library
    device: object = None


machine = Machine()
misuses = []
selectors = {}  # the first macOS and the number of output arguments, by receiver and selector
registered = {}
MTLSize = namedtuple("MTLSize", "width height depth")
_process = os.getpid()
_objects = weakref.WeakValueDictionary()
_thread = threading.local()


class Misuse(AssertionError):
    """On a Mac this would abort the process, or go unnoticed."""


def require(condition, rule):
    if not condition:
        misuses.append(rule)
        raise Misuse(rule)


def unsigned(*numbers):
    require(all(type(each) is int and 0 <= each < 1 << 64 for each in numbers), f"{numbers} are not all NSUInteger")


def make_size(width, height, depth):
    unsigned(width, height, depth)
    return MTLSize(width, height, depth)


@contextmanager
def autorelease_pool():
    pools = vars(_thread).setdefault("pools", [])
    pools.append(own := [])
    try:
        yield
    finally:
        require(pools.pop() is own, "autorelease pools close in reverse order")


def autoreleased(value):
    _thread.pools[-1].append(value)
    return value


def object_at(*, c_void_p):
    require(c_void_p.value in _objects, f"there is no object at {c_void_p.value}")
    return _objects[c_void_p.value]


def register_metadata(receiver, name, metadata):
    registered[name.decode()] = metadata


class selector:
    """Marks a method that Python can call. Its last `outputs` arguments are pointers for results."""

    def __init__(self, since=0, outputs=0):
        self.since, self.outputs = since, outputs

    def __call__(self, method):
        self.method = method
        return self

    def __set_name__(self, owner, name):
        method, since, outputs = self.method, self.since, self.outputs
        selectors[owner.__name__, name.replace("_", ":")] = since, outputs

        @wraps(method)
        def send(receiver, *arguments):
            require(os.getpid() == _process, f"{name} after fork")
            require(getattr(_thread, "pools", None), f"{name} outside an autorelease pool")
            require(since <= machine.macos, f"macOS {machine.macos} has no {name}")
            require(len(arguments) == name.count("_"), f"{name} got {len(arguments)} arguments")
            given = len(arguments) - outputs
            require(all(each is None for each in arguments[given:]), f"the outputs of {name} take None")
            return method(receiver, *arguments[:given])

        send.since = since
        setattr(owner, name, send)


class NSObject:
    @classmethod
    def new(cls):
        return cls()

    @selector()
    def respondsToSelector_(self, name):
        return getattr(getattr(self, name.replace(":", "_"), None), "since", 1000) <= machine.macos

    def __c_void_p__(self):
        _objects[id(self)] = self
        return ctypes.c_void_p(id(self))


class NSError(NSObject):
    def __init__(self, number, words):
        self.number, self.words = number, words

    @selector()
    def code(self):
        return self.number

    @selector()
    def localizedDescription(self):
        return self.words
