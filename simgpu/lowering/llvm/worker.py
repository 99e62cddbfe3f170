"""The process in which LLVM's backend runs. It is run as a script, and imports nothing of simgpu, to start quickly.

Each request is a line of JSON. Each reply is its length, on a line, and then the assembly or the object.
"""

import json
import sys

import llvmlite.binding as llvm


def generate(ir: str, triple: str, processor: str, features: str, as_text: bool) -> bytes:
    target = llvm.Target.from_triple(triple)
    machine = target.create_target_machine(processor, features, opt=2, reloc="pic", codemodel="small")
    module = llvm.parse_assembly(f'target datalayout = "{machine.target_data}"\n{ir}')
    module.verify()
    tuning = llvm.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_unrolling = False
    passes = llvm.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
    return bytes(machine.emit_assembly(module).encode() if as_text else machine.emit_object(module))


def serve() -> None:
    # LLVM 22 would sink a WMMA into the branch that stores its result, where EXEC lacks some of its lanes.
    llvm.set_option("", "--disable-machine-sink")
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    for line in sys.stdin.buffer:
        reply = generate(**json.loads(line))
        sys.stdout.buffer.write(b"%d\n%b" % (len(reply), reply))
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    serve()
