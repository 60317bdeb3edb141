"""Runs the compiler's own PTX, with the threads interleaved at random between memory accesses.

It stops on an access that is misaligned or outside its allocation, and on a barrier that not all
of a block's threads reach at the same instruction.
"""

import bisect
import ctypes
import itertools
import random
import re
import struct
from fractions import Fraction

from stand_ins.strict_cupy import allocations

_ITEMS = {8: ctypes.c_uint8, 16: ctypes.c_uint16, 32: ctypes.c_uint32, 64: ctypes.c_uint64}
_RELATIONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
#: Of the operands, read as the instruction's type, and its width in bits.
_FORMULAS = {
    "mov": "{0}", "cvt": "{0}", "cvta": "{0}", "neg": "-{0}", "not": "~{0}", "abs": "abs({0})",
    "add": "{0} + {1}", "sub": "{0} - {1}", "mul": "{0} * {1}", "mad": "{0} * {1} + {2}",
    "and": "{0} & {1}", "or": "{0} | {1}", "xor": "{0} ^ {1}",
    "min": "min({0}, {1})", "max": "max({0}, {1})", "selp": "{0} if {2} else {1}",
    "shl": "{0} << min({1}, {bits})", "shr": "{0} >> min({1} & 0xFFFFFFFF, {bits})",
    "div": "divide({0}, {1})", "rem": "{0} - {1} * divide({0}, {1})",
    "clz": "{bits} - {0}.bit_length()", "popc": "{0}.bit_count()",
    "lop3": "look_up_bits({0}, {1}, {2}, {3})",
    "bfe": "{0} >> {1} & (1 << {2}) - 1",
    "bfi": "{1} ^ ({1} ^ {0} << {2}) & (1 << {3}) - 1 << {2}",
}  # fmt: skip
#: Only these, which round as IEEE 754 says. The assembler may fuse any that lacks the "rn".
_FLOAT_FORMULAS = {
    "add.rn": "{0} + {1}", "mul.rn": "{0} * {1}", "div.rn": "{0} / {1}", "rcp.rn": "1 / {0}",
    "fma.rn": "float(Fraction({0}) * Fraction({1}) + Fraction({2}))", "neg": "-{0}",
}  # fmt: skip


class PtxError(AssertionError):
    pass


class Program:
    def __init__(self, code):
        self.block = int(re.search(r"\.maxntid (\d+)", code)[1])
        self.n_parameters = code.count(".param .u64")
        self.local_bytes = sum(map(int, re.findall(r"__local_depot0\[(\d+)\]", code)))
        names = {"divide": lambda a, b: abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)}
        names |= {"Fraction": Fraction, "as_float": _as_float, "as_bits": _as_bits}
        names["look_up_bits"] = _look_up_bits
        exec(_translate(code), names)
        self.thread = names["thread"]
        self.random = random.Random(0)

    def __call__(self, grid, block, arguments, shared_mem):
        assert block == (self.block,) and len(arguments) == self.n_parameters
        parameters, memory = [int(value) for value in arguments], _global_memory()
        ready = []
        for number in range(grid[0]):
            shared = self._own_memory(shared_mem)
            for tid in range(self.block):
                local = self._own_memory(self.local_bytes)
                thread = self.thread(parameters, tid, number, self.block, memory, shared, local)
                ready.append((thread, number, None))
        waiting = [[] for _ in range(grid[0])]
        while ready:
            place = self.random.randrange(len(ready))
            ready[place], ready[-1] = ready[-1], ready[place]
            thread, number, reply = ready.pop()
            try:
                # Now and then a thread runs far ahead, as a warp can.
                for _ in range(self.random.choice((1, 1, 1, 2, 3, 200))):
                    barrier, reply = thread.send(reply), None
                    if barrier:
                        break
            except StopIteration:
                continue
            if not barrier:
                ready.append((thread, number, None))
                continue
            waiting[number].append((thread, *barrier))
            if len(waiting[number]) == self.block:
                threads, lines, flags = zip(*waiting[number], strict=True)
                if len(set(lines)) > 1:
                    raise PtxError(f"a block is split over the barriers {set(lines)}")
                ready += [(each, number, max(flags)) for each in threads]
                waiting[number] = []
        if any(waiting):
            raise PtxError("some threads ended while others wait at a barrier")

    def _own_memory(self, size):
        content = bytearray(self.random.randbytes(size))

        def item(address, bits):
            if address % (bits // 8) or not 0 <= address < size:
                raise PtxError(f"bad access at {address} of {size} bytes")
            return _ITEMS[bits].from_buffer(content, address)

        return item


def _global_memory():
    arrays = dict(allocations)
    starts = sorted(arrays)

    def item(address, bits):
        start = starts[bisect.bisect_right(starts, address) - 1]
        if address % (bits // 8) or not 0 <= address - start <= arrays[start].nbytes - bits // 8:
            raise PtxError(f"bad access at {address - start} of {arrays[start].nbytes} bytes")
        return _ITEMS[bits].from_address(address)

    return item


def _translate(code):
    """A generator that yields None before each access, and (line, flag) at each barrier."""
    body = re.sub(r"//.*|\.(reg|local|pragma) [^;]*;", "", code[code.index("\n{") :])
    body = re.sub(r"\w+_param_(\d+)", r"parameters[\1]", body)
    body = re.sub(r"%(\w+)(\.x)?", r"\1_", body)
    body = re.sub(r"team_memory|__local_depot0", "0", body)
    body = re.sub(r"\b0d([0-9A-F]{16})\b", r"0x\1", body)
    pieces = re.split(r"(\$\w+):", body)
    numbers = {label: k + 1 for k, label in enumerate(pieces[1::2])}
    blocks = []
    for k, piece in enumerate(pieces[::2]):
        statements = filter(None, (each.strip("{} \t\n") for each in piece.split(";")))
        lines = [_statement(each, numbers, (k, place)) for place, each in enumerate(statements)]
        blocks.append([*lines, f"block = {k + 1}"])
    registers = set(re.findall(r"\b[a-zA-Z]+\d*_\b", body)) - {"tid_", "ctaid_", "ntid_"}
    head = [
        "def thread(parameters, tid_, ctaid_, ntid_, global_memory, shared_memory, local_memory):",
        " " + " = ".join([*registers, "block", "0"]),
        " while True:",
    ]
    return "\n".join(head + _dispatch(blocks, 0, len(blocks), "  "))


def _dispatch(blocks, first, end, indent):
    if end - first == 1:
        return [indent + line for line in blocks[first]]
    middle = (first + end) // 2
    return [
        f"{indent}if block < {middle}:", *_dispatch(blocks, first, middle, indent + " "),
        f"{indent}else:", *_dispatch(blocks, middle, end, indent + " "),
    ]  # fmt: skip


def _statement(text, labels, line):
    guard, opcode, rest = re.fullmatch(r"(?:@(\S+)\s+)?(\S+)\s*(.*)", text, re.DOTALL).groups()
    name, *options = opcode.split(".")
    operands = [each.strip("{} \t") for each in rest.split(",")]
    if name == "bra":
        action = f"block = {labels[rest]}; continue"
    elif name == "ret":
        action = "return"
    elif name == "barrier":
        is_vote = "red" in options
        action = f"{operands[0]} = yield {line}, {operands[2]}" if is_vote else f"yield {line}, 0"
    elif name in ("ld", "st", "atom"):
        action = _access(name, options, operands)
    else:
        action = _arithmetic(name, options, operands)
    return f"if {guard.replace('!', 'not ')}: {action}" if guard else action


def _bits(kind):
    return 1 if kind == "pred" else int(kind[1:])


def _read(operand, kind):
    mask = (1 << _bits(kind)) - 1
    half = mask // 2 + 1
    return (
        f"(({operand} + {half} & {mask}) - {half})" if kind[0] == "s" else f"({operand} & {mask})"
    )


def _write(register, value):
    """A float's register holds its bits."""
    widths = {"rd": 64, "fd": 64, "SP": 64, "rs": 16, "p": 1, "flag": 1}
    bits = next((bits for start, bits in widths.items() if register.startswith(start)), 32)
    return f"{register} = ({value}) & {(1 << bits) - 1}"


def _as_float(bits):
    return struct.unpack("d", struct.pack("Q", bits))[0]


def _look_up_bits(a, b, c, table):
    rows = enumerate(itertools.product((~a, a), (~b, b), (~c, c)))
    return sum(x & y & z & 0xFFFFFFFF for row, (x, y, z) in rows if table >> row & 1)


def _as_bits(value):
    return struct.unpack("Q", struct.pack("d", value))[0]


def _arithmetic(name, options, operands):
    kind = options[-1]
    values = [_read(operand, kind) for operand in operands[1:]]
    if kind == "f64" and name not in ("mov", "selp"):
        formula = _FLOAT_FORMULAS[".".join([name, *options[:-1]])]
        return _write(operands[0], f"as_bits({formula.format(*map('as_float{}'.format, values))})")
    if name == "setp":
        return _write(operands[0], f"{values[0]} {_RELATIONS[options[0]]} {values[1]}")
    value = _FORMULAS[name].format(*values, bits=_bits(kind))
    return _write(operands[0], f"({value}) >> {_bits(kind)}" if "hi" in options else value)


def _access(name, options, operands):
    kind, place = options[-1], next(each for each in operands if each.startswith("["))
    if options[0] == "param":
        return _write(operands[0], place[1:-1])
    space = options[0] if options[0] in ("shared", "local") else "global"
    registers = [each for each in operands if each is not place]
    items = [
        f"{space}_memory({place[1:-1]} + {k * _bits(kind) // 8}, {_bits(kind)})"
        for k in range(len(registers))
    ]
    if name == "atom":
        new = _FORMULAS[options[1]].format(_read("old", kind), _read(registers[1], kind))
        steps = [f"item = {items[0]}; old = item.value; item.value = {new}; {registers[0]} = old"]
    elif name == "st":
        steps = [f"{item}.value = {it}" for it, item in zip(registers, items, strict=True)]
    else:
        pairs = zip(registers, items, strict=True)
        steps = [_write(it, _read(f"{item}.value", kind)) for it, item in pairs]
    return "; ".join(["yield"] * (space != "local") + steps)
