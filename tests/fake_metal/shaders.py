"""Libraries, functions and pipelines. Layouts come from the host's C++ compiler, never from the back end's parser."""

import ctypes
import itertools
import math
import re
import struct
from functools import lru_cache

import ml_dtypes
import numpy as np

import kernelkit as kk
from fake_metal import reflection
from fake_metal.bridge import NSError, NSObject, machine, require, selector, unsigned
from kernelkit import _native
from kernelkit._backends import base
from kernelkit._lang.includes import Includes
from kernelkit._lang.metal.catalog import Request
from kernelkit._lang.metal.library import Library
from kernelkit._lang.metal.listing import catalog_of
from kernelkit._lang.metal.reach import Graph
from kernelkit._lang.metal.target import Target
from kernelkit._lang.metal.translation import translate
from kernelkit._lang.metal.vocabulary import SCALARS
from kernelkit._lang.source import Source
from kernelkit._runtime import scope

THREADGROUP_BYTES = 32768
DATA_TYPES = {"float": 3, "half": 16, "int": 29, "uint": 33, "short": 37, "ushort": 41, "char": 45, "uchar": 49}
DATA_TYPES |= {"bool": 53, "long": 81, "ulong": 85, "bfloat": 121}
_TYPE_NAMES = {code + n: f"{name}{n + 1 if n else ''}" for name, code in DATA_TYPES.items() for n in range(4)}
_LANGUAGES = {3 << 16: 13, 3 << 16 | 1: 14, 3 << 16 | 2: 15, 4 << 16: 26}  # with the first macOS of each
_COMPILE_FAILURE, _WARNING, _NO_FUNCTION = 3, 4, 5
_UNNAMED = "program_source"


class MTLCompileOptions(NSObject):
    language, is_fast, has_fast_functions = None, True, True

    @selector()
    def setLanguageVersion_(self, version):
        require(_LANGUAGES.get(version, 1000) <= machine.macos, f"the language version {version:#x}")
        self.language = version

    @selector()
    def setFastMathEnabled_(self, is_enabled):
        require(machine.macos < 15, "setFastMathEnabled: is deprecated")
        self.is_fast = self.has_fast_functions = is_enabled

    @selector(since=13)
    def setOptimizationLevel_(self, level):
        require(level in (0, 1), f"the optimisation level {level}")

    @selector(since=15)
    def setMathMode_(self, mode):
        self.is_fast = {0: False, 1: True, 2: True}[mode]

    @selector(since=15)
    def setMathFloatingPointFunctions_(self, kind):
        self.has_fast_functions = {0: True, 1: False}[kind]


def _literal(value):
    if value.dtype.kind in "biu":
        return str(value.item()).lower() + {"int64": "l", "uint64": "ul"}.get(value.dtype.name, "")
    number = float(value)
    return f"{number.hex()}f" if math.isfinite(number) else str(number).replace("inf", "INFINITY").upper()


class MTLFunctionConstantValues(NSObject):
    def __init__(self):
        self.values = {}

    def put(self, address, code, key):
        unsigned(address)  # PyObjC takes no bytes here
        element = _TYPE_NAMES[code].rstrip("234")
        dtype = np.dtype(ml_dtypes.bfloat16 if element == "bfloat" else SCALARS[element])
        data = ctypes.string_at(address, (code - DATA_TYPES[element] + 1) * dtype.itemsize)
        self.values[key] = _TYPE_NAMES[code], ", ".join(map(_literal, np.frombuffer(data, dtype)))

    @selector()
    def setConstantValue_type_atIndex_(self, address, code, index):
        unsigned(index)
        self.put(address, code, index)

    @selector()
    def setConstantValue_type_withName_(self, address, code, name):
        self.put(address, code, name)


def _as_clang_would(text, error):
    """The error at the place that `#line` gives it."""
    name, line = _UNNAMED, getattr(error, "line", None) or 1
    for number, words in enumerate(text.split("\n")[: line - 1], 1):
        if found := re.search(r'#line (\d+) "(.*)"$', words):
            name, line = found[2], int(found[1]) + error.line - number - 1
    message = re.search(rf"{_UNNAMED}:\d+: (?:error: )?(.*)", str(error))
    return NSError(_COMPILE_FAILURE, f"{name}:{line}:1: error: {message[1] if message else error}\n")


def compile_library(text, options):
    require(type(text) is str and isinstance(options, MTLCompileOptions), "a library takes text and options")
    require(options.language, "the default language version depends on how Python was linked")
    machine.compiled.append((text, options))
    major, minor = divmod(options.language, 1 << 16)
    macros = {"__METAL__": "1", "__METAL_MACOS__": "1", "__METAL_VERSION__": f"{major}{minor}0", "__clang__": "1"}
    macros |= {"__cplusplus": "201402L"} | ({"__HAVE_BFLOAT__": "1"} if (major, minor) >= (3, 1) else {})
    macros |= {"__FAST_MATH__": "1"} if options.is_fast else {}
    try:
        library = MTLLibrary(Library(Source(text, _UNNAMED), Includes([]), macros, {}), options)
    except (kk.CompileError, kk.UnsupportedError) as error:
        return None, _as_clang_would(text, error)
    require(len(library.source.sources) == 1, "Apple's compiler reads no header of the user's")
    instances = [str(entry) for entry in library.catalog.entries.values() if entry.arguments]
    if len(set(instances)) < len(instances):
        return None, NSError(_COMPILE_FAILURE, f"{_UNNAMED}:1:1: error: duplicate explicit instantiation")
    return library, NSError(_WARNING, "Compilation succeeded with: warnings")


class MTLLibrary(NSObject):
    def __init__(self, source, options):
        self.source, self.catalog, self.graph, self.options = source, catalog_of(source), Graph(source), options
        self.names = [
            name
            for name, entry in self.catalog.entries.items()
            if not (kernel := source.kernels[entry.definition]).template or name != kernel.name or entry.arguments
        ]

    @selector()
    def functionNames(self):
        return list(self.names)

    @selector()
    def newFunctionWithName_(self, name):
        return MTLFunction(self, name, None) if name in self.names else None

    @selector(outputs=1)
    def newFunctionWithName_constantValues_error_(self, name, given):
        require(isinstance(given, MTLFunctionConstantValues), "no constant values")
        constants = {}
        for key, constant in self.catalog.constants.items():
            type_, value = given.values.get(constant.number) or given.values.get(key) or (constant.type, None)
            if type_ != constant.type:
                return None, NSError(_COMPILE_FAILURE, f"Constant {key} is of type {constant.type}, not {type_}")
            constants |= {key: value} if value else {}
        if name not in self.names:
            return None, NSError(_NO_FUNCTION, f"Function {name} was not found in the library")
        return MTLFunction(self, name, constants), None


class MTLFunction(NSObject):
    def __init__(self, library, name, constants):
        self.library, self.entry, self.constants = library, name, constants


@lru_cache(maxsize=64)
def _built(library, name, constants):
    request = Request(name, library.catalog.entries[name].arguments, dict(constants), {}, may_overlap=True)
    target = Target(library.graph, library.catalog, request)
    unit, cpu = translate(target), kk.device("cpu")._backend
    artifact = cpu.compiler.compile(unit, base.Options(fast_math=library.options.is_fast))
    return target, artifact.kernels[0], cpu.load(artifact).function(artifact.kernels[0], name)


def make_pipeline(function):
    require(isinstance(function, MTLFunction), "a pipeline takes a function")
    library, constants = function.library, function.constants or {}
    try:
        target, compiled, loaded = _built(library, function.entry, tuple(constants.items()))
    except (kk.CompileError, kk.UnsupportedError) as error:
        # The translator reads a function's body only now.
        return None, _as_clang_would(library.source.source.text, error)
    is_used = any(declaration in target.needed for declaration, _ in library.source.function_constants.values())
    require(function.constants is not None or not is_used, "a function with constants must be specialised")
    require(not target.interface.unset_constants, "a function constant has no value")
    if compiled.shared_bytes > THREADGROUP_BYTES:
        words = f"Threadgroup memory size ({compiled.shared_bytes}) exceeds the maximum allowed ({THREADGROUP_BYTES})"
        return None, NSError(_COMPILE_FAILURE, words)
    return MTLComputePipelineState(target, compiled, loaded), None


class MTLComputePipelineState(NSObject):
    def __init__(self, target, compiled, loaded):
        self.loaded, self.threadgroups = loaded, target.interface.threadgroups
        self.most_threads, self.static_bytes = min(machine.most_threads, loaded.max_threads), compiled.shared_bytes
        library, kernel, request = target.library, target.kernel, target.request
        given = {each.name: text for each, text in zip(kernel.template, request.arguments, strict=False)}
        listed = target.catalog.definitions[library.kernels.index(kernel)].parameters
        self.arguments = []
        for parameter, each, (_, description) in zip(kernel.buffers, listed, compiled.parameters, strict=False):
            index = library.indices(kernel, "buffer")[each.name]
            if index is None:
                index = library.integer([given.get(t.text, t.text) for t in parameter.attributes["buffer"].arguments])
            index = None if each.is_absent(request.constants) else index
            self.arguments.append((each.name, index, description, "constant" in each.type.split()))

    @selector()
    def maxTotalThreadsPerThreadgroup(self):
        return self.most_threads

    @selector()
    def threadExecutionWidth(self):
        return 32 if 1002 in machine.families else 64

    @selector()
    def staticThreadgroupMemoryLength(self):
        return self.static_bytes

    def reflected(self):
        return reflection.MTLComputePipelineReflection(self.arguments, self.threadgroups)

    def check(self, buffers, lengths):
        for index in self.threadgroups:
            require(lengths.get(index), f"no threadgroup memory at index {index}")
        for name, index, description, is_constant in self.arguments:
            require(index is None or index in buffers, f"no buffer for {name} at index {index}")
            buffer, offset = buffers.get(index, (None, 0))
            data = description.get("pointee", description)
            align = max(data.get("align", 1), (4 if 1002 in machine.families else 256) * is_constant)
            require(not offset % align, f"the offset {offset} of {name} is no multiple of {align}")
            if index is not None and "pointee" not in description:
                require(buffer and buffer.memory.size - offset >= data["size"], f"too few bytes for {name}")

    def run(self, buffers, lengths, threads, group):
        packed, offsets = bytearray(), []

        def add(data, align):
            packed.extend(bytes(-len(packed) % align))
            offsets.append(len(packed))
            packed.extend(data)

        for _, index, description, _ in self.arguments:
            buffer, offset = buffers.get(index, (None, 0))
            if "pointee" in description:
                add(struct.pack("Q", buffer.memory.ctypes.data + offset if buffer else 0), 8)
            else:
                size = description["size"]
                add(buffer.span(offset, size).tobytes() if buffer else bytes(size), description["align"])
        ragged = sum(bool(count % size) << axis for axis, (count, size) in enumerate(zip(threads, group, strict=True)))
        ends = list(itertools.accumulate(lengths[index] for index in self.threadgroups))
        for number in (*threads, ragged, *ends):
            add(struct.pack("I", number), 4)
        cpu, groups = kk.device("cpu")._backend, [-(-count // size) for count, size in zip(threads, group, strict=True)]
        limits = (1 << 32,) * 3, (1024,) * 3, 1024, THREADGROUP_BYTES
        plan = _native.Plan("a Metal function", cpu.site, self.loaded.native, [], bytes(packed), offsets, *limits)
        # By way of a capture, so that no stream, capture or profile of the test's gets hold of this launch.
        with scope.outside(streams_too=True), kk.capture("cpu") as graph:
            plan.run([], groups, None, tuple(group), ends[-1] if ends else 0, None, None)
        graph._steps[0](cpu.default_queue)
