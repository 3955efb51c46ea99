"""From an instruction of a compiled library to the user's source line."""

from __future__ import annotations

import io
import os
from collections.abc import Collection, Iterable, Iterator
from typing import Any

Line = tuple[str, int]  # a file's label, and a line's number


def _covers(entry: Any, address: int) -> bool:
    from elftools.dwarf.ranges import BaseAddressEntry

    attributes, unit = entry.attributes, entry.cu
    if "DW_AT_high_pc" in attributes:
        low, high = attributes["DW_AT_low_pc"].value, attributes["DW_AT_high_pc"]
        return bool(low <= address < high.value + low * (high.form != "DW_FORM_addr"))
    if "DW_AT_ranges" not in attributes:
        return False
    start = unit.get_top_DIE().attributes["DW_AT_low_pc"].value
    for each in unit.dwarfinfo.range_lists().get_range_list_at_offset(attributes["DW_AT_ranges"].value, unit):
        if isinstance(each, BaseAddressEntry):
            start = each.base_address
        elif each.begin_offset <= address - start * (not each.is_absolute) < each.end_offset:
            return True
    return False


def _calls(entry: Any, address: int) -> Iterator[tuple[int, int]]:
    """The file and line of each inlined call that an instruction belongs to, from the innermost."""
    for child in entry.iter_children():
        if child.tag == "DW_TAG_namespace" or _covers(child, address):
            yield from _calls(child, address)
            if "DW_AT_call_line" in child.attributes:
                yield child.attributes["DW_AT_call_file"].value, child.attributes["DW_AT_call_line"].value


def _own_lines(places: Iterable[tuple[str | None, int]]) -> Iterator[Line]:
    """Our loops over threads run the user's statements as lambdas. The call of such a loop is not in the source."""
    has_begun = is_in_loop = False
    for label, line in places:
        if label and line and not is_in_loop:
            has_begun = True
            yield label, line
        is_in_loop = has_begun and not label


def source_lines(binary: bytes, entry: str, distance: int, labels: Collection[str]) -> list[Line]:
    """Of the instruction at `distance` from `entry`, and then of the inlined calls that lead there.

    Only the labelled files count. It takes ELF, with line tables.
    """
    if not binary.startswith(b"\x7fELF") or b".debug_line" not in binary:
        return []
    from elftools.elf.elffile import ELFFile

    library = ELFFile(io.BytesIO(binary))
    address = library.get_section_by_name(".dynsym").get_symbol_by_name(entry)[0]["st_value"] + distance
    debug = library.get_dwarf_info()
    for unit in debug.iter_CUs():
        program, previous, nearest = debug.line_program_for_CU(unit), None, None
        files = dict(enumerate(_labels_of(program, labels), start=program["version"] < 5))
        for row in (each.state for each in program.get_entries() if each.state):
            if previous and previous.address <= address < row.address:
                places = [(previous.file, previous.line), *_calls(unit.get_top_DIE(), address)]
                lines = list(_own_lines((files[file], line) for file, line in places))
                return list(dict.fromkeys(lines)) or ([nearest] if nearest else [])
            previous = None if row.end_sequence else row
            if row.end_sequence or (files[row.file] and row.line):
                nearest = None if row.end_sequence else (files[row.file] or "", row.line)
    return []


def _labels_of(program: Any, labels: Collection[str]) -> Iterator[str | None]:
    folders = [b""] * (program["version"] < 5) + list(program["include_directory"])
    for file in program["file_entry"]:
        path = os.path.normpath(os.fsdecode(os.path.join(folders[file.dir_index], file.name)))
        # A compiler may put its working folder in front, or take that off.
        ends = {label: os.path.normpath(label).lstrip("./") for label in labels}
        fitting = [label for label, end in ends.items() if f"/{path}".endswith(f"/{end}") or end.endswith(f"/{path}")]
        yield max(fitting, key=len, default=None)
