"""Translating one PTX instruction to C. In the tables, `a` to `d` are its operands, read as its type `T`."""

import re

_TYPE = re.compile(r"[usbf](8|16|32|64)|pred")
_INTEGER = {
    "add": "a + b",
    "sub": "a - b",
    "mul.lo": "a * b",
    "mul.hi": "(Wide)a * b >> BITS",
    "mul.wide": "(Wide)a * b",
    "mad.lo": "a * b + c",
    "mad.hi": "((Wide)a * b >> BITS) + c",
    "mad.wide": "(Wide)a * b + raw_c",
    "mul24.lo": "a * b",
    "div": "b ? (IS_SIGNED && b == (T)-1 ? -a : a / b) : (T)-1",
    "rem": "b ? (IS_SIGNED && b == (T)-1 ? 0 : a % b) : a",
    "abs": "a < 0 ? -a : a",
    "neg": "-a",
    "min": "MIN(a, b)",
    "max": "MAX(a, b)",
    "sad": "c + (a < b ? b - a : a - b)",
    "and": "a & b",
    "or": "a | b",
    "xor": "a ^ b",
    "not": "~a",
    "shl": "(u32)raw_b >= BITS ? 0 : a << (u32)raw_b",
    "shr": "(u32)raw_b >= BITS ? (a < 0 ? -1 : 0) : a >> (u32)raw_b",
    "shf.l.wrap": "((u64)b << 32 | a) << (c & 31) >> 32",
    "shf.r.wrap": "((u64)b << 32 | a) >> (c & 31)",
    "shf.l.clamp": "((u64)b << 32 | a) << MIN(c, 32) >> 32",
    "shf.r.clamp": "((u64)b << 32 | a) >> MIN(c, 32)",
    "popc": "__builtin_popcountll(a)",
    "clz": "a ? __builtin_clzll(a) - (64 - BITS) : BITS",
    "bfind": "(a < 0 ? ~a : a) ? 63 - __builtin_clzll(a < 0 ? ~a : a) : -1",
    "bfind.shiftamt": "(a < 0 ? ~a : a) ? __builtin_clzll(a < 0 ? ~a : a) - (64 - BITS) : -1",
    "brev": "reverse_bits(a, BITS)",
    "bfe": "extract_bits(a, b, c, BITS, IS_SIGNED)",
    "bfi": "insert_bits(a, b, c, d)",
    "prmt": "permute_bytes(a, b, c)",
    "dp4a": "({ T sum = c; for (int i = 0; i < 32; i += 8) sum += BYTE(a >> i) * BYTE(b >> i); sum; })",
    "add.cc": "CARRYING(U, a, b, 0)",
    "addc.cc": "CARRYING(U, a, b, carry)",
    "addc": "a + b + carry",
    "mad.lo.cc": "CARRYING(U, a * b, c, 0)",
    "madc.lo.cc": "CARRYING(U, a * b, c, carry)",
    "madc.hi.cc": "CARRYING(U, (Wide)a * b >> BITS, c, carry)",
    "madc.hi": "((Wide)a * b >> BITS) + c + carry",
    "sub.cc": "(carry = (U)a < (U)b, a - b)",
    "subc.cc": "({ const u128 rest = (u128)(U)a - (U)b - carry; carry = rest >> 127; rest; })",
    "subc": "a - b - carry",
    "activemask": "1u << laneid",  # a lane may always find itself alone
    "vote.sync.ballot": "meet_warp(VOTE, raw_b, a).ballot",
    "vote.sync.any": "meet_warp(VOTE, raw_b, a).ballot != 0",
    "vote.sync.all": "meet_warp(VOTE, raw_b, !a).ballot == 0",
    "match.any.sync": "OVER_LANES(T, MATCH, b, (T)raw_a, 0, a | (u32)(b == (T)raw_a) << lane)",
    "redux.sync.add": "OVER_LANES(T, REDUCE, b, a, 0, a + b)",
    "redux.sync.min": "OVER_LANES(T, REDUCE, b, a, raw_a, MIN(a, b))",
    "redux.sync.max": "OVER_LANES(T, REDUCE, b, a, raw_a, MAX(a, b))",
    "redux.sync.and": "OVER_LANES(T, REDUCE, b, a, raw_a, a & b)",
    "redux.sync.or": "OVER_LANES(T, REDUCE, b, a, raw_a, a | b)",
}
_FLOAT = {  # `F(name)` is the C function for the type; an approximation is computed exactly
    "add": "a + b",
    "sub": "a - b",
    "mul": "a * b",
    "div": "a / b",
    "fma": "F(fma)(a, b, c)",
    "mad": "F(fma)(a, b, c)",
    "rcp": "1 / a",
    "sqrt": "F(sqrt)(a)",
    "rsqrt": "1 / F(sqrt)(a)",
    "abs": "F(fabs)(a)",
    "neg": "-a",
    "min": "a == b ? (signbit(a) ? a : b) : a < b || b != b ? a : b",
    "max": "a == b ? (signbit(a) ? b : a) : a > b || b != b ? a : b",
    "copysign": "F(copysign)(b, a)",
    "ex2": "F(exp2)(a)",
    "lg2": "F(log2)(a)",
    "sin": "F(sin)(a)",
    "cos": "F(cos)(a)",
    "tanh": "F(tanh)(a)",
}
_COMPARISONS = {
    **{"eq": "a == b", "ne": "a < b || a > b", "lt": "a < b", "le": "a <= b", "gt": "a > b", "ge": "a >= b"},
    **{"lo": "a < b", "ls": "a <= b", "hi": "a > b", "hs": "a >= b"},
    **{"equ": "!(a < b || a > b)", "neu": "a != b", "num": "a == a && b == b", "nan": "a != a || b != b"},
    **{"ltu": "!(a >= b)", "leu": "!(a > b)", "gtu": "!(a <= b)", "geu": "!(a < b)"},
    **{"finite": "isfinite(a)", "infinite": "isinf(a)", "notanumber": "a != a"},
}
_ATOMICS = {  # `a` is what the memory held
    **{name: _INTEGER[name] for name in ("add", "min", "max", "and", "or", "xor")},
    "exch": "b",
    "cas": "a == b ? c : a",
    "inc": "a >= b ? 0 : a + 1",
    "dec": "a == 0 || a > b ? b : a - 1",
}
_TO_WHOLE = {"rni": "rint", "rzi": "trunc", "rmi": "floor", "rpi": "ceil"}
_DIRECTED = {"rz": "FE_TOWARDZERO", "rm": "FE_DOWNWARD", "rp": "FE_UPWARD"}
_SPECIAL = {
    "%laneid": "laneid",
    "%lanemask_lt": "((1u << laneid) - 1)",
    "%lanemask_le": "((2u << laneid) - 1)",
    "WARP_SZ": "32",
    **{f"%{name}.{axis}": f"{name}.{axis}" for name in ("tid", "ntid", "ctaid", "nctaid") for axis in "xyz"},
}


def c_name(name: str) -> str:
    return "ptx_" + name.replace("%", "_")


def literal(text: str) -> str:
    """A float is written as its bits."""
    return f"0x{text[2:]}ull" if text[:2].lower() in ("0f", "0d") else f"{text.rstrip('U')}ull"


def _c_type(kind: str) -> str:
    return {"pred": "u8", "f16": "_Float16"}.get(kind, kind.replace("b", "u"))


def _bits(kind: str) -> int:
    return 8 if kind == "pred" else int(kind[1:])


class Instruction:
    def __init__(self, text: str, symbols: set[str], shared: dict[str, int], site: int) -> None:
        """`symbols` name variables in memory, `shared` has the offsets of some, and `site` is unique."""
        self.text = text
        self.symbols = symbols
        self.shared = shared
        self.site = site
        found = re.fullmatch(r"(?:@(\S+)\s+)?([\w.:]+)\s*(.*)", text, re.DOTALL)
        assert found, text
        self.guard = found[1]
        name, *words = found[2].replace("::cta", "").split(".")
        self.name: str = name
        self.types = [word for word in words if _TYPE.fullmatch(word)]
        self.modifiers = [word for word in words if word not in self.types]
        self.operands = re.findall(r"\{[^}]*\}|\[[^]]*\]|[^\s,()]+", found[3])

    def to_c(self) -> str:
        try:
            body = getattr(self, f"_{self.name}", self._arithmetic)()
        except (KeyError, IndexError, StopIteration):
            raise NotImplementedError(f"the emulated card does not know the PTX `{self.text}`") from None
        return f"if ({self.raw(self.guard)}) {{ {body} }}" if self.guard else f"{{ {body} }}"

    # Operands

    def raw(self, operand: str) -> str:
        if operand[0] == "!":
            return f"!{self.raw(operand[1:])}"
        if operand[0] in "-0123456789":
            return literal(operand)
        if "+" in operand:
            return f"({' + '.join(self.raw(part.strip()) for part in operand.split('+'))})"
        if operand in self.shared:
            return str(self.shared[operand])
        if operand in self.symbols:
            return f"(UNCHECKED | (u64){c_name(operand)})"
        return _SPECIAL.get(operand) or c_name(operand)

    def typed(self, raw: str, kind: str) -> str:
        if kind == "f32" and "ftz" in self.modifiers:
            raw = f"flush_denormal({raw})"
        if kind[0] == "f":
            return f"BIT_CAST(u{_bits(kind)}, {_c_type(kind)}, {raw})"
        return f"({raw} & 1)" if kind == "pred" else f"({_c_type(kind)})({raw})"

    def assign(self, target: str, value: str, kind: str) -> str:
        if kind[0] == "f":
            value = f"CLAMP({value}, 0, 1)" if "sat" in self.modifiers else value
            value = f"BIT_CAST({_c_type(kind)}, u{_bits(kind)}, {value})"
        if kind == "f32" and "ftz" in self.modifiers:
            value = f"flush_denormal({value})"
        return "" if target == "_" else f"{c_name(target)} = ({value}){' & 1' * (kind == 'pred')};"

    def named(self, operands: list[str], kind: str, letters: str = "abcd") -> str:
        """Volatile floats keep the compiler from moving their arithmetic past a change of rounding."""
        qualifier = "volatile" if self.rounding() else "const"
        return " ".join(
            f"const u64 raw_{letter} = {self.raw(operand)}; "
            f"{qualifier} {_c_type(kind)} {letter} = {self.typed(f'raw_{letter}', kind)};"
            for letter, operand in zip(letters, operands, strict=False)
        )

    def rounding(self) -> str | None:
        return next((_DIRECTED[word] for word in self.modifiers if word in _DIRECTED), None)

    def rounded(self, value: str, kind: str) -> str:
        if not self.rounding():
            return f"({value})"
        result = f"volatile {_c_type(kind)} result = {value};"
        return f"({{ fesetround({self.rounding()}); {result} fesetround(FE_TONEAREST); result; }})"

    def pointer(self, operand: str) -> str:
        address = self.raw(operand[1:-1].strip())
        return f"shared_base + (u32){address}" if "shared" in self.modifiers else address

    def is_private(self) -> bool:
        return any(space in self.modifiers for space in ("param", "local", "const"))

    def private_pointer(self, operand: str) -> str:
        base, _, offset = operand[1:-1].partition("+")
        address = c_name(base) if base in self.symbols else f"ADDRESS({self.raw(base)})"
        return f"((u8*){address} + {offset or 0})"

    # Arithmetic

    def _arithmetic(self) -> str:
        target, *sources = self.operands
        kind = self.types[0]
        if kind[0] == "f":
            value = re.sub(r"F\((\w+)\)", r"\1f" if kind == "f32" else r"\1", _FLOAT[self.name])
            return self.named(sources, kind) + self.assign(target, self.rounded(value, kind), kind)
        sign = "s" if kind[0] == "s" else "u"
        words = {
            "T": _c_type(kind),
            "U": f"u{_bits(kind)}",
            "Wide": f"{sign}{2 * _bits(kind)}",
            "BYTE": f"({sign}8)",
            "BITS": str(_bits(kind)),
            "IS_SIGNED": str(int(sign == "s")),
        }
        template = _INTEGER[".".join([self.name, *self.modifiers])]
        value = re.sub(r"\w+", lambda word: words.get(word[0], word[0]), template)
        return self.named(sources, kind) + self.assign(target, value, kind)

    def _mov(self) -> str:
        targets, sources = (re.findall(r"[^\s{},]+", operand) for operand in self.operands)
        width = _bits(self.types[0]) // max(len(targets), len(sources))
        whole = " | ".join(
            f"(u64)(u{width}){self.raw(each)} << {i * width}" for i, each in enumerate(sources)
        )
        if len(targets) == 1:
            return self.assign(targets[0], whole if sources[1:] else self.raw(sources[0]), self.moved())
        parts = (self.assign(each, f"whole >> {i * width}", "b64") for i, each in enumerate(targets))
        return f"const u64 whole = {self.raw(sources[0])}; {' '.join(parts)}"

    def moved(self) -> str:
        """The type as which a value is moved with its bits unchanged."""
        return self.types[0].replace("f", "b")

    def _selp(self) -> str:
        target, chosen, other, choice = self.operands
        return self.assign(target, f"{self.raw(choice)} ? {self.raw(chosen)} : {self.raw(other)}", "b64")

    def _setp(self) -> str:
        targets, *sources = self.operands
        test = _COMPARISONS[self.modifiers[0]]
        joined = next((_INTEGER[word][1:-1] for word in self.modifiers if word in ("and", "or", "xor")), "")
        other = joined and joined + self.raw(sources[2])
        results = zip(targets.split("|"), ("!!", "!"), strict=False)
        assigned = (self.assign(target, f"{sense}({test}){other}", "b64") for target, sense in results)
        return self.named(sources[:2], self.types[0]) + " ".join(assigned)

    _testp = _setp

    def _cvt(self) -> str:
        to, source = self.types
        whole = next((_TO_WHOLE[word] for word in self.modifiers if word in _TO_WHOLE), None)
        declared = self.named(self.operands[1:], source)
        value = "a"
        if whole:
            declared += f"const f64 whole = {whole}(a);"
            value = "whole"
        if to[0] == "f":
            value = self.rounded(f"({_c_type(to)}){value}", to)
        elif whole or "sat" in self.modifiers:
            high = (1 << _bits(to) - (to[0] == "s")) - 1
            low = f"-{high}ll - 1" if to[0] == "s" else "0"
            value = f"SATURATE({to}, {value if whole else '(s128)a'}, {low}, {high}ull)"
        else:
            value = f"({to})a"
        return declared + self.assign(self.operands[0], value, to)

    def _cvta(self) -> str:
        value = self.raw(self.operands[1])
        if "shared" in self.modifiers:
            value = f"{value} - shared_base" if "to" in self.modifiers else f"shared_base + (u32){value}"
        return self.assign(self.operands[0], value, "b64")

    # Memory

    def _ld(self) -> str:
        targets = re.findall(r"[^\s{},]+", self.operands[0])
        kind = self.moved()
        if self.is_private():
            place = self.private_pointer(self.operands[1])
        else:
            is_unordered = {"volatile", "relaxed", "acquire"} & {*self.modifiers}
            access = "constant" if "nc" in self.modifiers else "unordered" if is_unordered else "load"
            place = f"{access}{len(targets) * _bits(kind) // 8}({self.pointer(self.operands[1])})"
        loads = (self.assign(target, f"values[{i}]", kind) for i, target in enumerate(targets))
        return f"const {_c_type(kind)}* values = (void*){place}; {' '.join(loads)}"

    def _st(self) -> str:
        sources = re.findall(r"[^\s{},]+", self.operands[1])
        kind = self.moved()
        n_bytes = len(sources) * _bits(kind) // 8
        values = f"const {_c_type(kind)} values[] = {{{', '.join(map(self.raw, sources))}}};"
        if self.is_private():
            return f"{values} memcpy({self.private_pointer(self.operands[0])}, values, {n_bytes});"
        return f"{values} store{n_bytes}({self.pointer(self.operands[0])}, values);"

    def _atom(self) -> str:
        target, place, *sources = self.operands if self.name == "atom" else ["_", *self.operands]
        kind = self.types[0]
        update = next(_ATOMICS[word] for word in self.modifiers if word in _ATOMICS)
        return (
            f"{_c_type(kind)}* place = atomic{_bits(kind) // 8}({self.pointer(place)}); "
            f"const {_c_type(kind)} a = *place; {self.named(sources, kind, 'bc')} "
            f"*place = {update}; {self.assign(target, 'a', kind)}"
        )

    _red = _atom

    def _membar(self) -> str:
        return "" if "cta" in self.modifiers else "fence();"

    _fence = _membar

    # Threads and control

    def _shfl(self) -> str:
        targets, *sources = self.operands
        results = zip(targets.split("|"), ("(u32)both", "both >> 32"), strict=False)
        call = f"shuffle({self.modifiers[1]}, {', '.join(map(self.raw, sources))})"
        return f"const u64 both = {call};" + " ".join(self.assign(*result, "b64") for result in results)

    def _bar(self) -> str:
        if "warp" in self.modifiers:
            return f"meet_warp(SYNC, {self.raw(self.operands[0])}, 0);"
        if "red" not in self.modifiers:
            return f"meet_block({self.site}, 0);"
        count = f"meet_block({self.site}, {self.raw(self.operands[-1])})"
        results = {"popc": count, "or": f"{count} > 0", "and": f"{count} == ntid.x * ntid.y * ntid.z"}
        return self.assign(self.operands[0], results[self.modifiers[-1]], "b64")

    _barrier = _bar

    def _bra(self) -> str:
        return f"goto {c_name(self.operands[0])};"

    def _call(self) -> str:
        function = next(operand for operand in self.operands if operand not in self.symbols)
        arguments = (f"(u8*){c_name(operand)}" for operand in self.operands if operand != function)
        return f"{c_name(function)}({', '.join(arguments)});"

    def _ret(self) -> str:
        return "n_instructions += n_run; return;"

    _exit = _ret

    def _trap(self) -> str:
        return 'fail("a trap");'
