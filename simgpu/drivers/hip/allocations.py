"""Allocating and freeing, at once or in a stream's order."""

import mmap
from dataclasses import dataclass

from simgpu.drivers.hip.abi import HipError
from simgpu.drivers.hip.calls import Call
from simgpu.drivers.hip.footprints import Spans, Touch
from simgpu.drivers.hip.memory import Block, Kind, Origin, Pool
from simgpu.drivers.hip.ordering import Timeline
from simgpu.drivers.hip.work import NodeType, Work, check_order

_MAP_FIXED_NOREPLACE = 0x100000


def _check_order(call: Call, timeline: Timeline, origin: Origin, block: Block) -> None:
    whole = Touch(block.address, Spans.between(block.address, block.address + block.size), writes=True)
    check_order(call, timeline, origin, [whole], block.address)


def map_in_program(call: Call, size: int) -> int:
    address = call.context.memory.reserve(size, call.state.device)
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_FIXED_NOREPLACE
    if call.thread.call("mmap", address, size, mmap.PROT_READ | mmap.PROT_WRITE, flags, -1, 0) != address:
        raise HipError("OutOfMemory")
    return address


def allocate_on_device(call: Call, address: int, size: int, origin: Origin, device: int) -> Block:
    block = call.context.memory.allocate(address, size, Kind.DEVICE, origin, device)
    if call.context.options.check:
        block.forget()
    return block


def block_to_free(call: Call, address: int) -> Block:
    block = call.context.memory.block_at(address)
    if block and block.is_freed:
        cause = f"it frees {block.name}, which has been freed already"
    elif not block or not block.made_by or block.kind is Kind.REGISTERED:
        cause = f"it frees {address:#x}, which HIP did not allocate"
    elif address != block.address:
        cause = f"it frees byte {address - block.address} of {block.name}, and not its start"
    else:
        return block
    raise HipError("InvalidValue", cause, "invalid-free")


def release(call: Call, block: Block, origin: Origin) -> None:
    if block.kind.is_the_hosts:
        call.context.guards.forget(call.thread, block)
        call.thread.call("munmap", block.address, block.size)
    call.context.memory.release(block, origin)


@dataclass
class Allocate(Work):
    type = NodeType.MEM_ALLOC
    origin: Origin
    address: int
    size: int
    pool: Pool

    def run(self, call: Call, timeline: Timeline) -> None:
        if (earlier := call.context.memory.block_at(self.address)) and not earlier.is_freed:  # a graph runs again
            release(call, earlier, self.origin)
        block = allocate_on_device(call, self.address, self.size, self.origin, self.pool.device)
        block.pool = self.pool
        self.pool.count(self.size)
        _check_order(call, timeline, self.origin, block)


@dataclass
class Free(Work):
    type = NodeType.MEM_FREE
    origin: Origin
    address: int

    def run(self, call: Call, timeline: Timeline) -> None:
        release(call, block := block_to_free(call, self.address), self.origin)
        _check_order(call, timeline, self.origin, block)
