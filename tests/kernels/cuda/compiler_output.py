"""Reads what nvcc made of our kernels, from the PTX in the library that ships.

python3 compiler_output.py LIBRARY PTXAS
"""

import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

LOAD = r"ld\.global(\.nc)?\.(v4\.[bfsu]32|v2\.[bsu]64)"
STORE = r"st\.global(\.wb)?\.(v4\.[bfsu]32|v2\.[bsu]64)"
BARRIER = r"bar(rier)?\.sync"
DIVISION = r"\b(div|rem)\.[su]64"

# What the main path of each kernel must hold, by a part of its name. Every kernel needs a row.
# A row ending in 1> is the form for shapes that do not fill whole vectors. Gathers read elements
# that lie apart, and the last three have a thread for each output.
EXPECTED = {
    "Activate": [LOAD, STORE],
    "Differentiate": [LOAD, STORE],
    "ScaleAndShift": [LOAD, STORE],
    "Cast": [LOAD, STORE],
    r"(Pairwise|Insert|Summarise|Resample|Depthwise)<[^<>]*, 1>": [],
    "Pairwise": [LOAD, STORE],
    "Insert": [LOAD, STORE],
    "Summarise": [LOAD, STORE],
    "Resample": [LOAD, STORE],
    "Exponentiate": [BARRIER],
    "Standardise": [BARRIER],
    "Collapse": [BARRIER],
    "Transpose": [LOAD, STORE],
    "Gather<uint4": [LOAD, STORE],
    "Surround": [STORE],
    "Regroup": [STORE],
    "Columns": [STORE],
    "LookUp": [STORE],
    "Depthwise": [LOAD, STORE],
    "QuantizedTiles": [LOAD, "dp4a"],
    "QuantizedDirect": [],
    "Direct": [],
    "Overlap": [],
    "CopyJob<uint4": [LOAD, STORE],
    "(Copy|Table|Take|Elementwise|Reduce|Scatter|TopK|Product)Job": [],
}

# In its 64-bit form, pad takes a remainder for the border's pixels alone.
# The jobs are the CPU's code.
MAY_DIVIDE = "Surround<long>|(Elementwise|Reduce|Scatter|TopK|Product)Job"
# CUDA's float64 sine keeps this many bytes on the stack, for huge arguments.
STACKS = {"ElementwiseJob": 40}

# An H100 can spend about 19 on each 16-bit element and still copy at full speed.
MOST_PER_ELEMENT = 9


def output_of(*command: str) -> str:
    return subprocess.check_output(command, stderr=subprocess.STDOUT, text=True)


def instructions_per_element(body: str, lanes: int) -> float:
    """In the loop that stores a gather's vectors, which is all but its first few instructions."""
    loops = re.finditer(r"(?=(\$L__\w+):(.*?bra(?:\.uni)?\s+\1;))", body, re.S)
    storing = [loop[2] for loop in loops if re.search(STORE, loop[2])]
    if not storing:
        return float("inf")
    loop = min(storing, key=len)
    return loop.count(";") / (lanes * len(re.findall(STORE, loop)))


def faults_of_kernel(name: str, body: str) -> Iterator[str]:
    row = next((row for row in EXPECTED if re.search(f"::{row}", name)), None)
    if row is None:
        yield "has no row in EXPECTED"
        return
    yield from (f"lacks {pattern}" for pattern in EXPECTED[row] if not re.search(pattern, body))
    if re.search(DIVISION, body) and not re.search(MAY_DIVIDE, name):
        yield "divides in 64 bits"
    if gather := re.search(r"Gather<unsigned (\w+), .*::(\w+)<int>", name):
        lanes = {"char": 16, "short": 8, "int": 4}[gather[1]]
        count = instructions_per_element(body, lanes)
        print(f"{gather[2]}, {16 // lanes}-byte elements: {count:.1f} instructions each")
        if count > MOST_PER_ELEMENT:
            yield f"takes {count:.1f} instructions for each element"


def resources(module: str, ptxas: str) -> list[tuple[str, int, int]]:
    """Each kernel's name, bytes of stack (spills included) and registers."""
    architecture = re.findall(r"\.target (\w+)", module)[0]
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "module.ptx")
        source.write_text(module)
        log = output_of(ptxas, "-v", "-arch", architecture, "-o", f"{source}.cubin", str(source))
    found = re.findall(r"entry function '(\w+)'.*?(\d+) bytes stack.*?Used (\d+) reg", log, re.S)
    return [(name, int(stack), int(registers)) for name, stack, registers in found]


def main(library: str, ptxas: str) -> int:
    modules = re.findall(rb"\.version \d+\.\d+\s+\.target[^\0]*", Path(library).read_bytes())
    faults = []
    registers = {}
    for module in map(bytes.decode, modules):
        bodies = dict(re.findall(r"\.entry (\w+)(.*?)(?=\.entry |\Z)", module, re.S))
        for symbol, stack, used in resources(module, ptxas):
            name = output_of("c++filt", symbol).strip()
            registers[name] = used
            faults += [f"{name} {fault}" for fault in faults_of_kernel(name, bodies.pop(symbol))]
            if stack > sum(size for part, size in STACKS.items() if part in name):
                faults.append(f"{name} keeps {stack} bytes in local memory")
        faults += [f"ptxas says nothing of {symbol}" for symbol in bodies]
    for row in EXPECTED:
        counts = [used for name, used in registers.items() if re.search(f"::{row}", name)]
        if counts:
            print(f"{row}: {len(counts)} kernels, {min(counts)} to {max(counts)} registers")
        else:
            faults.append(f"no kernel is named {row}")
    print(*faults, sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
