"""Translating a PTX module to C: its functions, variables and labels. A kernel becomes one thread's work."""

import re
from dataclasses import dataclass
from math import prod

from emulator.instructions import Instruction, c_name, literal

_FUNCTION = (
    r"(?:\.(?:visible|weak|extern)\s+)?\.(?P<kind>entry|func)\s*(?:\((?P<result>[^)]*)\))?\s*"
    r"(?P<name>[\w$]+)\s*(?:\((?P<parameters>[^)]*)\))?(?P<limits>[^;{]*)(?P<opening>[;{])"
)
_TOKEN = re.compile(rf"\s*(?:{_FUNCTION}|(?P<brace>[{{}}])|(?P<label>[\w$]+):(?!:)|(?P<statement>[^;]+);)")
_VARIABLE = re.compile(
    r"\.(?P<space>global|const|shared|local|param)\s+(?:\.align (?P<align>\d+)\s+)?"
    r"\.(?P<kind>[a-z])(?P<bits>\d+)\s+(?:\.ptr\s*(?:\.\w+\s+)?\.align \d+\s+)?"
    r"(?P<name>[\w$]+)(?:\[(?P<count>\d*)\])?(?:\s*=\s*\{?(?P<values>[^};]*))?"
)
_IGNORED = re.compile(r"//.*|^\s*\.(?:version|target|address_size|pragma|file|loc)\b.*", re.MULTILINE)


@dataclass(frozen=True)
class Parameter:
    offset: int
    n_bytes: int
    is_float: bool


@dataclass(frozen=True)
class Signature:
    parameters: list[Parameter]
    max_threads: int
    static_shared_bytes: int


def signature(ptx: str, name: str) -> Signature:
    entry = re.search(rf"\.entry {re.escape(name)}\(([^)]*)\)([^{{]*)", ptx)
    if not entry:
        raise KeyError(f"there is no kernel named {name}")
    bound = re.search(r"\.maxntid ([\d, ]+)", entry[2])
    max_threads = prod(map(int, bound[1].split(","))) if bound else 1024
    return Signature(_parameters(entry[1]), max_threads, _shared_offsets(ptx)[1])


def translate(ptx: str) -> str:
    ptx = _IGNORED.sub("", ptx)
    shared = _shared_offsets(ptx)[0]
    symbols = {variable["name"] for variable in _VARIABLE.finditer(ptx)}
    lines = ['#include "ptx.h"']
    n_uncounted = 0  # instructions are counted once for each straight run of them
    for token in _TOKEN.finditer(ptx):
        statement = (token["statement"] or "").strip()
        if token["kind"]:
            lines.append(_function(token))
        elif token["brace"]:
            lines.append(token["brace"])
        elif token["label"]:
            lines.append(f"n_run += {n_uncounted}; {c_name(token['label'])}:;")
            n_uncounted = 0
        elif statement.startswith(".reg"):
            lines.append(_registers(statement))
        elif statement.startswith("."):
            lines.append(_variable(statement))
        else:
            instruction = Instruction(statement, symbols, shared, site=len(lines))
            n_uncounted += 1
            if instruction.name in ("bra", "ret", "exit"):
                lines.append(f"n_run += {n_uncounted};")
                n_uncounted = 0
            lines.append(instruction.to_c())
    return "\n".join(lines)


def _size(variable: re.Match[str]) -> int:
    return int(variable["bits"]) // 8 * int(variable["count"] or 1)


def _aligned(offset: int, alignment: int) -> int:
    return -(-offset // alignment) * alignment


def _parameters(text: str) -> list[Parameter]:
    parameters = []
    end = 0
    for variable in _VARIABLE.finditer(text):
        offset = _aligned(end, int(variable["align"] or _size(variable)))
        parameters.append(Parameter(offset, _size(variable), variable["kind"] == "f"))
        end = offset + _size(variable)
    return parameters


def _shared_offsets(ptx: str) -> tuple[dict[str, int], int]:
    """Where each shared variable lies, and where the memory that a launch asks for begins."""
    variables = [each for each in _VARIABLE.finditer(ptx) if each["space"] == "shared"]
    offsets = {}
    end = 0
    for variable in sorted(variables, key=lambda each: each["count"] == ""):
        end = offsets[variable["name"]] = _aligned(end, int(variable["align"] or _size(variable)))
        end += 0 if variable["count"] == "" else _size(variable)
    return offsets, end


def _function(header: re.Match[str]) -> str:
    declared = f"{header['result'] or ''} {header['parameters'] or ''}"
    names = [c_name(variable["name"]) for variable in _VARIABLE.finditer(declared)]
    opening = "{ u64 n_run = 0, carry = 0;"
    if header["kind"] == "entry":
        places = zip(names, _parameters(declared), strict=True)
        unpacked = "".join(f"const u8* {name} = packed + {each.offset};" for name, each in places)
        return f"void {c_name(header['name'])}(const u8* packed) {opening} {unpacked}"
    prototype = f"static void {c_name(header['name'])}({', '.join(f'u8* {name}' for name in names)})"
    if ".extern" in header[0]:  # such as what a failed `assert` calls
        return f'{prototype} {{ fail("a call to {header["name"]}"); }}'
    return prototype + (opening if header["opening"] == "{" else ";")


def _registers(statement: str) -> str:
    names = []
    for name, count in re.findall(r"[\s,]([%\w$]+)(?:<(\d+)>)?", statement):
        names += [f"{name}{i}" for i in range(int(count))] if count else [name]
    return f"u64 {', '.join(map(c_name, names))};"


def _variable(statement: str) -> str:
    variable = _VARIABLE.search(statement)
    if not variable:
        raise NotImplementedError(f"the emulated card does not know the PTX `{statement}`")
    if variable["space"] == "shared":
        return ""
    storage = "static" if variable["space"] in ("global", "const") else ""
    array = f"{storage} _Alignas(16) u{variable['bits']} {c_name(variable['name'])}[{variable['count'] or 1}]"
    if not variable["values"]:
        return f"{array};"
    return f"{array} = {{{', '.join(literal(value.strip()) for value in variable['values'].split(','))}}};"
