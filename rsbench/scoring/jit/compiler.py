"""From a kernel's Python to machine code. As a program, it answers the requests on its standard input."""

import gc
import pickle
import re
import sys
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import Any

import llvmlite.binding as llvm
import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import intrinsic, overload, register_jitable

from rsbench.scoring import jit
from rsbench.scoring.jit.machine_code import ENTRY, Request, machine

_RUNTIME = re.compile("NRT_|numba_|_?Py")


@global_compiler_lock
def compile_kernel(request: Request) -> bytes:
    function = getattr(import_module(request.module), request.name).function
    _define_prefetch()
    while jit.unregistered_parts:
        one, fastmath = jit.unregistered_parts.pop()
        register_jitable(
            fastmath=fastmath, forceinline=True, no_cfunc_wrapper=True, error_model="numpy", _nrt=False
        )(one)
    # A C function takes each array as a pointer and its sides, so one is written to put them together again.
    parameters: dict[str, Any] = {}
    arguments = []
    for index, (kind, dimensions, length) in enumerate(request.types):
        number = numba.from_dtype(np.dtype(kind))
        names = [f"a{index}_{at}" for at in range(dimensions or length or 1)]
        listed = f"({', '.join(names)},)"
        parameters |= {f"a{index}": types.CPointer(number)} if dimensions else {}
        parameters |= dict.fromkeys(names, numba.int64 if dimensions else number)
        arguments.append(f"carray(a{index}, {listed})" if dimensions else listed if length else names[0])
    scope: dict[str, Any] = {"carray": numba.carray, "function": function, "__name__": __name__}
    exec(f"def {ENTRY}({', '.join(parameters)}): return function({', '.join(arguments)})", scope)
    compiled = numba.cfunc(numba.float64(*parameters.values()), error_model="numpy")(scope[ENTRY])
    # An array that a kernel writes is never also another argument, so its loops need not check for that.
    definition = rf"(?m)^define .*{re.escape(compiled.native_name)}.*"
    text = re.sub(
        definition, lambda line: re.sub(r"(ptr|\*) %", r"\1 noalias %", line[0]), compiled.inspect_llvm()
    )
    module = llvm.parse_assembly(text)
    module.get_function(compiled.native_name).name = ENTRY
    # Numba's runtime is named only where an exception would be raised or an array freed.
    unreached = [one.name for one in module.functions if one.is_declaration and _RUNTIME.match(one.name)]
    module.link_in(
        llvm.parse_assembly("".join(f"define void @{name}() {{ unreachable }}\n" for name in unreached))
    )
    for one in module.functions:
        if not one.is_declaration and one.name != ENTRY:
            one.linkage = "internal"
    builder = llvm.create_pass_builder(
        target := machine(), llvm.create_pipeline_tuning_options(speed_level=3)
    )
    builder.getModulePassManager().run(module, builder)
    return target.emit_object(module)


@cache
def _define_prefetch() -> None:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer, number = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, number, number, number])
        # For reading, into the second-level cache, as data.
        call = [builder.inttoptr(arguments[0], pointer), number(0), number(2), number(1)]
        builder.call(builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind), call)
        return context.get_dummy_value()

    instruction: Any = intrinsic(lambda context, address: (types.void(types.int64), generate))
    overload(jit.prefetch, jit_options={"forceinline": True})(
        lambda address: lambda address: instruction(address)
    )


if __name__ == "__main__":
    gc.disable()
    # Numba would import it only to learn whether there is a BLAS.
    sys.modules["scipy.linalg"] = None  # type: ignore[assignment]
    # Checked once for a whole image, two rows of one scratch array seem to overlap, and stay scalar.
    llvm.set_option("", "-hoist-runtime-checks=false")
    with suppress(EOFError):
        while True:
            pickle.dump(compile_kernel(pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
            sys.stdout.buffer.flush()
