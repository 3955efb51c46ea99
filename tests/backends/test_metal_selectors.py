"""The selectors and enum values that the Apple back end uses, against PyObjC's own metadata.

That comes from the installed package, or from the macOS wheel that `make test` unpacks.
"""

import ast
import importlib.metadata
import re
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from fake_metal import bridge, commands, shaders

from kernelkit._backends.metal import api, constants

UNPACKED = Path(sys.prefix, "pyobjc")
# Methods of classes whose types the runtime describes fully, so that the wheel has nothing on them.
WITHOUT_METADATA = {
    *("code", "localizedDescription", "respondsToSelector:"),  # Foundation's
    *("setLanguageVersion:", "setMathMode:", "setMathFloatingPointFunctions:", "setOptimizationLevel:"),
    *("setConstantValue:type:atIndex:", "setConstantValue:type:withName:", "members", "offset", "bindings"),
}
NO_SELECTORS = {"new", "as_buffer", "__c_void_p__", "autorelease_pool", "objc_object", "registerMetaDataForSelector"}
NO_SELECTORS |= {"join", "getpid", "import_module", "create_string_buffer", "c_void_p", "check_process"}
NO_SELECTORS |= {name for name in vars(api.Gpu) if name.startswith("_")}


def called_by_the_back_end():
    nodes = ast.walk(ast.parse(Path(api.__file__).read_text()))
    calls = [node for node in nodes if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute)]
    probed = {call.args[0].value for call in calls if call.func.attr == "respondsToSelector_"}
    return probed | {call.func.attr.replace("_", ":") for call in calls if call.func.attr not in NO_SELECTORS}


FUNCTIONS = {name for name in called_by_the_back_end() if name.startswith("MTL")}
SELECTORS = sorted(called_by_the_back_end() - FUNCTIONS)


@pytest.fixture(scope="module")
def metadata():
    found = importlib.metadata.distributions(name="pyobjc-framework-Metal", path=[*sys.path, str(UNPACKED)])
    if (package := next(iter(found), None)) is None:
        pytest.skip("needs PyObjC's Metal package; `make test` fetches it")
    selectors, names = {}, {}
    objc = SimpleNamespace(
        arch="arm64",
        registerMetaDataForSelector=lambda _, name, facts: selectors.setdefault(name.decode(), facts),
        **dict.fromkeys(("createStructType", "_updatingMetadata", "registerNewKeywordsFromSelector"), lambda *_: None),
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "objc", objc)
        exec(package.locate_file("Metal/_metadata.py").read_text(), names)
    enums = {name: int(value) for name, value in re.findall(r"(\w+)@(\d+)(?=\$)", names["enums"])}
    return SimpleNamespace(selectors=selectors, enums=enums, functions=names["functions"])


def test_the_fake_has_exactly_the_selectors_that_are_used():
    assert sorted({name for _, name in bridge.selectors}) == SELECTORS


def test_no_other_module_talks_to_metal():
    telling = {name.replace(":", "_") for name in SELECTORS if not name.islower()} | FUNCTIONS
    for path in Path(api.__file__).parents[2].rglob("*.py"):
        attributes = {node.attr for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Attribute)}
        assert telling.isdisjoint(attributes) or path == Path(api.__file__), path


def test_each_selector_exists_and_returns_what_the_fake_does(metadata):
    assert set(SELECTORS) - metadata.selectors.keys() == WITHOUT_METADATA
    assert FUNCTIONS - metadata.functions.keys() <= {"MTLSizeMake"}
    for (_, name), (_, outputs) in bridge.selectors.items():
        arguments = metadata.selectors.get(name, {}).get("arguments", {}).values()
        # The back end marks the reflection as an output itself.
        assert sum(each.get("type_modifier") == b"o" for each in arguments) == outputs - ("reflection:" in name), name


def test_memory_is_passed_as_pyobjc_expects(metadata):
    assert metadata.selectors["setBytes:length:atIndex:"]["arguments"][2]["c_array_length_in_arg"] == 3
    assert metadata.selectors["contents"]["retval"]["c_array_of_variable_length"]


def test_enum_values(metadata):
    ours = {name: value for name, value in vars(api).items() if name.startswith("MTL")}
    assert ours == {name: metadata.enums[name] for name in ours}
    spellings = {name.removeprefix("MTLDataType").lower(): value for name, value in metadata.enums.items()}
    for element, (code, _, _) in constants._ELEMENTS.items():
        assert [spellings[element + count] for count in ("", "2", "3", "4")] == list(range(code, code + 4))
        assert shaders.DATA_TYPES[element] == code
    statuses = [metadata.enums[f"MTLCommandBufferStatus{name}"] for name in ("Committed", "Completed", "Error")]
    assert statuses == [commands.COMMITTED, commands.COMPLETED, commands.ERROR]
