"""Building, changing and launching graphs."""

import struct
from collections.abc import Callable
from typing import TypeVar

from simgpu.drivers.hip.abi import HipError
from simgpu.drivers.hip.allocations import Allocate, Free
from simgpu.drivers.hip.calls import Call, UInt, function
from simgpu.drivers.hip.control import Callback, Record, RunGraph, Wait
from simgpu.drivers.hip.functions import copies, pools
from simgpu.drivers.hip.functions.launches import launch_of
from simgpu.drivers.hip.kernels import Configuration, KernelLaunch
from simgpu.drivers.hip.streams import Event, Graph, Instance, Node, Stream
from simgpu.drivers.hip.transfers import Copy, Fill
from simgpu.drivers.hip.work import NodeType, Work, submit
from simgpu.errors import InputError

AnyWork = TypeVar("AnyWork", bound=Work)

_KERNEL_NODE = "3IPP3IPI"  # hipKernelNodeParams
_ALLOCATION_NODE = "88xPNN"  # hipMemAllocNodeParams, up to the address: a pool, who may reach it, and the size
_TOPOLOGY_CHANGED, _TYPE_CHANGED = 2, 3


@function("hipGraphCreate")
def create(call: Call, out: int) -> None:
    call.give(out, Graph())


@function("hipGraphDestroy")
def destroy(call: Call, graph: Graph) -> None:
    call.context.handles.drop(graph, *graph.nodes)


@function("hipGraphClone")
def clone(call: Call, out: int, graph: Graph) -> None:
    graph.copy_to(copy := Graph())
    call.give(out, copy)


@function("hipGraphNodeFindInClone")
def find_in_clone(call: Call, out: int, node: Node, copy: Graph) -> None:
    call.give(out, copy.copy_of(node))


def _nodes(add: str, describe: Callable[..., Work], *changers: str) -> None:
    """Declares the function that adds such a node, and those that change it in a graph and in an instance."""
    prefix = add.partition("Add")[0]

    @function(add)
    def add_node(call: Call, out: int, graph: Graph, dependencies: int, count: int) -> None:
        call.give(out, graph.add(call.apply(describe), call.nodes(graph, dependencies, count)))

    @function(*(f"{prefix}{name}" for name in changers))
    def change(call: Call, node: Node) -> None:
        work = call.apply(describe)
        _work(node, type(work))
        node.work = work

    @function(*(f"{prefix}Exec{name}" for name in changers))
    def change_in_instance(call: Call, instance: Instance, node: Node) -> None:
        change(call, instance.copy_of(node))


def _kernel(call: Call, parameters: int) -> Work:
    x, y, z, extra, kernel, *grid, pointers, lds = call.thread.get(_KERNEL_NODE, parameters)
    configuration = Configuration(tuple(grid), (x, y, z), lds)
    return launch_of(call, call.function(kernel), configuration, pointers, extra)


def _host(call: Call, parameters: int) -> Work:
    callback, data = call.thread.get("2P", parameters)
    return Callback(callback, (data,))


def _child(call: Call, graph: Graph) -> Work:
    return RunGraph(Instance(graph))


def _empty(call: Call) -> Work:
    return Work()


def _record(call: Call, event: Event) -> Work:
    return Record(event)


def _wait(call: Call, event: Event) -> Work:
    return Wait(event)


def _allocate(call: Call, parameters: int) -> Work:
    pool, (peers, count, size) = pools.described(call, parameters), call.thread.get(_ALLOCATION_NODE, parameters)
    pools.set_access(call, pool, peers, count)
    address = call.context.memory.reserve(size, pool.device)
    call.thread.put("P", parameters + struct.calcsize(_ALLOCATION_NODE), address)
    return Allocate(call.origin, address, size, pool)


def _free(call: Call, address: int) -> Work:
    return Free(call.origin, address)


def _any(call: Call, parameters: int) -> Work:
    """A hipGraphNodeParams has a type, and then that type's own parameters."""
    (type, first), own, find = call.thread.get("i12xP", parameters), parameters + 16, call.context.handles.find
    describers: dict[int, Callable[[], Work]] = {
        NodeType.KERNEL: lambda: _kernel(call, own),
        NodeType.MEMCPY: lambda: copies.copy_3d(call, own + 16),
        NodeType.MEMSET: lambda: copies.fill_node(call, own),
        NodeType.HOST: lambda: _host(call, own),
        NodeType.GRAPH: lambda: _child(call, find(first, Graph)),
        NodeType.EMPTY: Work,
        NodeType.WAIT_EVENT: lambda: Wait(find(first, Event)),
        NodeType.EVENT_RECORD: lambda: Record(find(first, Event)),
        NodeType.MEM_ALLOC: lambda: _allocate(call, own),
        NodeType.MEM_FREE: lambda: _free(call, first),
    }
    if type not in describers:
        raise InputError(f"a graph's node of type {type} is not modelled")
    return describers[type]()


_nodes("hipGraphAddKernelNode", _kernel, "KernelNodeSetParams")
_nodes("hipGraphAddMemcpyNode", copies.copy_3d, "MemcpyNodeSetParams")
_nodes("hipGraphAddMemcpyNode1D", copies.copy, "MemcpyNodeSetParams1D")
_nodes("hipGraphAddMemcpyNodeToSymbol", copies.copy_to_symbol, "MemcpyNodeSetParamsToSymbol")
_nodes("hipGraphAddMemcpyNodeFromSymbol", copies.copy_from_symbol, "MemcpyNodeSetParamsFromSymbol")
_nodes("hipGraphAddMemsetNode", copies.fill_node, "MemsetNodeSetParams")
_nodes("hipGraphAddHostNode", _host, "HostNodeSetParams")
_nodes("hipGraphAddChildGraphNode", _child, "ChildGraphNodeSetParams")
_nodes("hipGraphAddEventRecordNode", _record, "EventRecordNodeSetEvent")
_nodes("hipGraphAddEventWaitNode", _wait, "EventWaitNodeSetEvent")
_nodes("hipGraphAddEmptyNode", _empty)
_nodes("hipGraphAddMemAllocNode", _allocate)
_nodes("hipGraphAddMemFreeNode", _free)
_nodes("hipDrvGraphAddMemFreeNode", _free)
_nodes("hipDrvGraphAddMemcpyNode", copies.driver_copy_3d, "MemcpyNodeSetParams")
_nodes("hipDrvGraphAddMemsetNode", copies.fill_node, "MemsetNodeSetParams")
_nodes("hipGraphAddNode", _any, "NodeSetParams")


def _work(node: Node, kind: type[AnyWork]) -> AnyWork:
    if not isinstance(node.work, kind):
        raise HipError("InvalidValue", "the node is of another type")
    return node.work


@function("hipGraphKernelNodeGetParams")
def get_kernel(call: Call, node: Node, out: int) -> None:
    work = _work(node, KernelLaunch)
    values, (grid, block, lds, _) = list(map(call.thread.stored, work.values)), work.configuration
    pointers = call.thread.stored(struct.pack(f"{len(values) + 1}P", *values, 0))
    kernel = work.function.stub or call.context.handles.of(work.function)
    call.thread.put(_KERNEL_NODE, out, *block, 0, kernel, *grid, pointers, lds)


@function("hipGraphMemcpyNodeGetParams")
def get_copy(call: Call, node: Node, out: int) -> None:
    work = _work(node, Copy)
    sides = [
        (0, 0, 0, 0, address, pitch, work.shape.width, rows) for address, pitch, rows in (work.source, work.destination)
    ]
    call.thread.put(copies.COPY_3D, out, *sides[0], *sides[1], *work.shape, copies.DEFAULT_KIND)


@function("hipGraphMemsetNodeGetParams")
def get_fill(call: Call, node: Node, out: int) -> None:
    work = _work(node, Fill)
    (address, pitch, _), (width, height, _), element = work.destination, work.shape, work.element
    call.thread.put(copies.FILL_NODE, out, address, element, height, pitch, work.value % 256**element, width // element)


@function("hipGraphHostNodeGetParams")
def get_host(call: Call, node: Node, out: int) -> None:
    call.thread.put("2P", out, _work(node, Callback).function, node.work.arguments[-1])


@function("hipGraphEventRecordNodeGetEvent", "hipGraphEventWaitNodeGetEvent")
def get_event(call: Call, node: Node, out: int) -> None:
    call.give(out, (_work(node, Record) if "Record" in call.origin.function else _work(node, Wait)).event)


@function("hipGraphMemFreeNodeGetParams")
def get_freed(call: Call, node: Node, out: int) -> None:
    call.thread.put("P", out, _work(node, Free).address)


@function("hipGraphNodeGetType")
def get_type(call: Call, node: Node, out: int) -> None:
    call.thread.put("i", out, node.work.type)


@function("hipGraphDestroyNode")
def destroy_node(call: Call, node: Node) -> None:
    del node.graph.nodes[node]
    for other in node.graph.nodes:
        other.dependencies.pop(node, None)
    call.context.handles.drop(node)


@function("hipGraphAddDependencies", "hipGraphRemoveDependencies")
def change_edges(call: Call, graph: Graph, sources: int, targets: int, count: int) -> None:
    adds = "Add" in call.origin.function
    for source, target in zip(call.nodes(graph, sources, count), call.nodes(graph, targets, count)):
        if (source in target.dependencies) == adds:
            raise HipError("InvalidValue", "the graph has that edge already" if adds else "the graph has no such edge")
        if adds:
            target.dependencies[source] = None
        else:
            del target.dependencies[source]


def _list(call: Call, count: int, *columns: tuple[int, list[Node]]) -> None:
    """Each column is an array to fill, and its nodes. Without arrays, the program asks only how many there are."""
    (room,), total = call.thread.get("N", count), len(columns[0][1])
    for out, nodes in columns if columns[0][0] else ():
        call.thread.write(out, call.handles_of(nodes[:room]).ljust(8 * room, b"\0"))
    call.thread.put("N", count, min(room, total) if columns[0][0] else total)


@function("hipGraphGetNodes")
def get_nodes(call: Call, graph: Graph, out: int, count: int) -> None:
    _list(call, count, (out, list(graph.nodes)))


@function("hipGraphGetRootNodes")
def get_roots(call: Call, graph: Graph, out: int, count: int) -> None:
    _list(call, count, (out, [node for node in graph.nodes if not node.dependencies]))


@function("hipGraphNodeGetDependencies")
def get_dependencies(call: Call, node: Node, out: int, count: int) -> None:
    _list(call, count, (out, list(node.dependencies)))


@function("hipGraphNodeGetDependentNodes")
def get_dependents(call: Call, node: Node, out: int, count: int) -> None:
    _list(call, count, (out, [other for other in node.graph.nodes if node in other.dependencies]))


@function("hipGraphGetEdges")
def get_edges(call: Call, graph: Graph, sources: int, targets: int, count: int) -> None:
    edges = [(source, node) for node in graph.nodes for source in node.dependencies]
    _list(call, count, (sources, [source for source, _ in edges]), (targets, [target for _, target in edges]))


@function("hipGraphInstantiate")
def instantiate(call: Call, out: int, graph: Graph) -> None:
    call.give(out, Instance(graph))


@function("hipGraphInstantiateWithFlags")
def instantiate_with_flags(call: Call, out: int, graph: Graph, flags: int) -> None:
    call.give(out, Instance(graph, flags))


@function("hipGraphInstantiateWithParams")
def instantiate_with_parameters(call: Call, out: int, graph: Graph, parameters: int) -> None:
    instantiate_with_flags(call, out, graph, *call.thread.get("8xQ", parameters))
    call.thread.put("i", parameters + 16, 0)


@function("hipGraphExecGetFlags")
def get_flags(call: Call, instance: Instance, out: int) -> None:
    call.thread.put("Q", out, instance.flags)


@function("hipGraphExecDestroy")
def destroy_instance(call: Call, instance: Instance) -> None:
    call.context.handles.drop(instance)


def _topology(graph: Graph) -> list[set[int]]:
    numbers = {node: number for number, node in enumerate(graph.nodes)}
    return [{numbers[each] for each in node.dependencies} for node in graph.nodes]


@function("hipGraphExecUpdate")
def update(call: Call, instance: Instance, graph: Graph, culprit: int, result: int) -> None:
    """A program instantiates the graph anew if this fails, so that is no fault."""
    pairs = list(zip(instance.nodes, graph.nodes))
    changed = next((new for old, new in pairs if old.work.type != new.work.type), None)
    failure = _TOPOLOGY_CHANGED if _topology(instance) != _topology(graph) else _TYPE_CHANGED if changed else 0
    call.thread.put("P", culprit, call.context.handles.of(changed) if changed else 0)
    call.thread.put("i", result, failure)
    if failure:
        raise HipError("GraphExecUpdateFailure")
    for old, new in pairs:
        old.work = new.work


@function("hipGraphNodeSetEnabled")
def set_enabled(call: Call, instance: Instance, node: Node, is_enabled: UInt) -> None:
    instance.copy_of(node).is_enabled = bool(is_enabled)


@function("hipGraphNodeGetEnabled")
def get_enabled(call: Call, instance: Instance, node: Node, out: int) -> None:
    call.thread.put("I", out, instance.copy_of(node).is_enabled)


@function("hipGraphUpload", uses_device=True)
def upload(call: Call, instance: Instance, stream: Stream) -> None:
    submit(call, stream, Work())


@function("hipGraphLaunch", uses_device=True)
def launch(call: Call, instance: Instance, stream: Stream) -> None:
    submit(call, stream, RunGraph(instance))
