"""Random programs in which waves hand data on through atomics, fences and barriers; and their races, by brute force.

The oracle learns from the simulator only the orders in which the atomics ran. It builds happens-before as a graph, from
the definitions, and asks of every pair of accesses whether a path joins them.
"""

import random
from dataclasses import dataclass, field
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from simgpu.engine.observer import Observer
from simgpu.program.steps import Atomic
from tests.kernels import execute

WORKGROUPS, WAVES = 3, 2
AGENTS = list(product(range(WORKGROUPS), range(WAVES)))  # an agent is lane 0 of a wave
SCOPES = ("wavefront", "workgroup", "agent")
FLAGS, LOCK = 3, 3  # counters that only rise, and then a lock
DATA = ("read", "volatile read", "write", "volatile write", "update")
ATOMICS = ("add", "set", "look", "spin", "spin by adding", "lock", "unlock")
BARRIER = (
    'fence syncscope("workgroup") release; call void @llvm.amdgcn.s.barrier(); fence syncscope("workgroup") acquire'
)
HEEDED = ("spin", "spin by adding", "lock")


@dataclass(eq=False)
class Instruction:
    """One line of the kernel. Each of its agents carries it out."""

    what: str
    agents: list
    space: str = "global"
    index: int = 0
    ordering: str = "monotonic"
    scope: str = "agent"
    until: int = 0  # a spin ends when its counter has come to this
    lines: set = field(default_factory=set)


class Event(NamedTuple):
    agent: tuple
    instruction: Instruction
    wrote: bool = False


# Programs


def random_program(seed):
    """Accesses with a chain of handoffs between them. Most links are sound, and some have one thing wrong.

    Run in the order of the list, it would end, so it cannot deadlock.
    """
    chance, program, counts = random.Random(seed), [], {}

    def mostly(right, *wrong):
        return right if chance.random() < 0.9 else chance.choice(wrong)

    def access(agent, kinds=DATA):
        program.append(Instruction(chance.choice(kinds), [agent], space, mostly(0, 1)))

    def scope(wide):
        return mostly("agent" if wide else chance.choice(SCOPES[1:]), *SCOPES)

    def with_ordering(atomic, side, wide):
        """On the atomic, or as a fence on the right side of it."""
        ordering, atomic.scope = mostly(side, "monotonic"), scope(wide)
        if chance.random() < 0.5 or ordering == "monotonic":
            is_update = atomic.what in ("add", "spin by adding")
            atomic.ordering = chance.choice([ordering, "acq_rel"]) if is_update and ordering == side else ordering
            return [atomic]
        ordering = mostly(chance.choice([side, "seq_cst"]), "release", "acquire")
        fence = Instruction("fence", atomic.agents, ordering=ordering, scope=scope(wide))
        return [fence, atomic] if mostly(True, False) == (side == "release") else [atomic, fence]

    def signal(agent, what, flag_space, flag):
        key = flag_space, flag, agent[0] if flag_space == "lds" else None
        counts[key] = counts.get(key, 0) + 1 if what == "add" else 100 * (len(program) + 1)
        return Instruction(what, [agent], flag_space, flag, until=counts[key])

    def unstored_flag():
        """An add might come before the store, and be lost."""
        return chance.choice(sorted(set(range(FLAGS)) - {each.index for each in program if each.what == "set"}))

    def hand(giver, taker):
        wide = giver[0] != taker[0]
        flag_space, flag = "global" if wide else chance.choice(["global", "lds"]), unstored_flag()
        is_first = not any(key[:2] == (flag_space, flag) for key in counts)
        sent = signal(giver, chance.choice(["add", "set"]) if is_first else "add", flag_space, flag)
        program.extend(with_ordering(sent, "release", wide))
        if chance.random() < 0.25:  # another goes on with the release sequence, or ends it
            third, what = chance.choice([each for each in AGENTS if wide or each[0] == giver[0]]), mostly("add", "set")
            program.append(Instruction("spin", [third], flag_space, flag, until=sent.until))
            program.append(sent := signal(third, what if is_first else "add", flag_space, flag))
        waiting = Instruction(mostly(chance.choice(HEEDED[:2]), "look"), [taker], flag_space, flag, until=sent.until)
        if waiting.what == "spin" and chance.random() < 0.2:
            program.append(waiting)
            waiting = Instruction("look", [taker], flag_space, mostly(flag, (flag + 1) % FLAGS))
        program.extend(with_ordering(waiting, "acquire", wide))

    space, agent = chance.choice(["global", "global", "lds"]), chance.choice(AGENTS)
    home = [each for each in AGENTS if space == "global" or each[0] == agent[0]]
    if chance.random() < 0.2:
        holders = chance.sample(home, chance.randint(2, min(4, len(home))))
        program += with_ordering(Instruction("lock", holders, index=LOCK), "acquire", space == "global")
        program.append(Instruction("write", holders, space))
        return program + with_ordering(Instruction("unlock", holders, index=LOCK), "release", space == "global")
    access(agent, ("write", *DATA))
    for hops_left in reversed(range(chance.randint(1, 3))):
        taker = chance.choice([each for each in (AGENTS if hops_left else home) if each != agent])
        if taker[0] == agent[0] and chance.random() < 0.5:
            program.append(Instruction("barrier", [each for each in AGENTS if each[0] == agent[0]]))
        else:
            hand(agent, taker)
        agent = taker
        if not hops_left or chance.random() < 0.3:
            access(agent, ("write", *DATA))
    return program


def _statement(instruction, name):
    """`;` ends a line."""
    what, ordering = instruction.what, f'syncscope("{instruction.scope}") {instruction.ordering}'
    if what == "barrier":
        return f"{BARRIER}; br label %next{name}"
    pointer, sigil = ("ptr addrspace(3)", "@") if instruction.space == "lds" else ("ptr addrspace(1)", "%")
    array, at, x = "data" if what in DATA else "flags", f"{pointer} %at{name}", f"%x{name}"
    load, polled = f"{x} = load atomic i32, {at} {ordering}, align 4", f"icmp uge i32 {x}, {instruction.until}"
    action, done = {
        "read": (f"{x} = load i32, {at}", None),
        "volatile read": (f"{x} = load volatile i32, {at}", None),
        "write": (f"{x} = add i32 %id, {100 + 10 * name}; store i32 {x}, {at}", None),
        "volatile write": (f"{x} = add i32 %id, {100 + 10 * name}; store volatile i32 {x}, {at}", None),
        "update": (f"{x} = atomicrmw add {at}, i32 100000 {ordering}", None),
        "add": (f"{x} = atomicrmw add {at}, i32 1 {ordering}", None),
        "set": (f"store atomic i32 {instruction.until}, {at} {ordering}, align 4", None),
        "unlock": (f"store atomic i32 0, {at} {ordering}, align 4", None),
        "look": (load, None),
        "spin": (load, polled),
        "spin by adding": (f"{x} = atomicrmw add {at}, i32 0 {ordering}", polled),
        "lock": (f"{x} = cmpxchg {at}, i32 0, i32 1 {ordering} monotonic", f"extractvalue {{i32, i1}} {x}, 1"),
        "fence": (f"fence {ordering}", None),
    }[what]
    again = f"%ok{name} = {done}; br i1 %ok{name}, label %next{name}, label %do{name}"
    place = f"%at{name} = getelementptr i32, {pointer} {sigil}{array}, i32 {instruction.index}"
    return f"{place}; {action}; {again if done else f'br label %next{name}'}"


def text_of(program, wave, order=None):
    """All waves go down one list of instructions; or, in the given order, each has code of its own."""
    lines = f"""@data = addrspace(3) global [2 x i32] undef
        @flags = addrspace(3) global [128 x i32] undef
        define amdgpu_kernel void @kernel(ptr addrspace(1) %data, ptr addrspace(1) %flags) {{
        %tid = call i32 @llvm.amdgcn.workitem.id.x(); %wg = call i32 @llvm.amdgcn.workgroup.id.x()
        %wave = udiv i32 %tid, {wave}; %first = mul i32 %wg, {WAVES}; %id = add i32 %first, %wave
        %lane = urem i32 %tid, {wave}; %leads = icmp eq i32 %lane, 0
        %all = shl i32 1, %id; %one = select i1 %leads, i32 %all, i32 0
        %own = getelementptr i32, ptr addrspace(3) @flags, i32 %tid; store i32 0, ptr addrspace(3) %own
        {BARRIER}""".replace(";", "\n").split("\n")

    def enter(bit, agents, name):
        mask = sum(1 << AGENTS.index(agent) for agent in agents)
        lines.extend([f"%m{name} = and i32 {bit}, {mask}", f"%c{name} = icmp ne i32 %m{name}, 0"])
        lines.extend([f"br i1 %c{name}, label %do{name}, label %next{name}", f"do{name}:"])

    for agents in [[agent] for agent in order] if order else [AGENTS]:
        enter("%all", agents, script := len(lines))
        for instruction in (each for each in program if set(each.agents) & set(agents)):
            enter("%all" if instruction.what == "barrier" else "%one", instruction.agents, name := len(lines))
            lines += [*_statement(instruction, name).split(";"), f"next{name}:"]
            instruction.lines.update(range(name + 1, len(lines)))
        lines += [f"br label %next{script}", f"next{script}:"]
    return "\n".join([*lines, "ret void", "}"])


class AtomicsInOrder(Observer):
    def __init__(self, is_contrary=False):
        self.seen = []  # each one's line, agent, and what it found
        self._is_contrary = is_contrary

    def start(self, launch):
        launch.is_contrary = self._is_contrary

    def after(self, step):
        def note(group):
            old = np.broadcast_to(group.values[step.result.slot], group.batch.shape)
            for row, wave, lane in np.argwhere(np.broadcast_to(group.mask, group.batch.shape)).tolist():
                self.seen.append((step.location.line, (int(group.batch.workgroups[row]), wave), old[row, wave, lane]))

        return note if isinstance(step, Atomic) else None


# The oracle


def _events(program, seen):
    """Each agent's in program order; and the atomics of all, in the order in which they ran."""
    by_line = {line: instruction for instruction in program for line in instruction.lines}
    atomics = []
    for line, agent, old in seen:
        what = by_line[line].what
        wrote = what not in ("look", "spin") and (what != "lock" or old == 0)
        atomics.append((len(atomics), Event(agent, by_line[line], wrote)))
    scripts = {agent: [] for agent in AGENTS}
    for agent, instruction in product(AGENTS, program):
        if instruction.what in (*ATOMICS, "update"):
            scripts[agent] += [each for each in atomics if each[1][:2] == (agent, instruction)]
        elif agent in instruction.agents:
            scripts[agent].append((None, Event(agent, instruction)))
    return scripts, [each for each in atomics if each[1].instruction.what != "update"]


def _address(event):
    instruction = event.instruction
    return instruction.space, instruction.index, event.agent[0] if instruction.space == "lds" else None


def _scope(event, side):
    """Up to which it releases or acquires, as an index of `SCOPES`."""
    instruction = event.instruction
    if instruction.what == "barrier":
        return 1
    failed = instruction.what == "lock" and not event.wrote
    orders = instruction.ordering in (side, "acq_rel", "seq_cst") and not failed
    return SCOPES.index(instruction.scope) if orders else 0


def races(program, seen):
    """The pairs of instructions that race."""
    scripts, atomics = _events(program, seen)
    nodes = [each for script in scripts.values() for each in script]
    fences = [each for each in nodes if each[1].instruction.what in ("fence", "barrier")]
    barriers = [each for each in fences if each[1].instruction.what == "barrier"]
    number = {node: position for position, node in enumerate(nodes)}
    program_order = np.array(
        [[a[1].agent == b[1].agent and i < j for j, b in enumerate(nodes)] for i, a in enumerate(nodes)]
    )
    meets = np.zeros_like(program_order)
    for a, b in product(barriers, barriers):
        meets[number[a], number[b]] = a[1].instruction is b[1].instruction
    in_workgroup = _closure(program_order | meets)

    # The last two lead from any atomic write: to the acquires that follow a read of it, and to that read.
    synchronizes, tells, shows, signals = (np.zeros_like(meets) for _ in range(4))
    for (start, write), (stop, read) in combinations(enumerate(atomics), 2):
        between = [each[1] for each in atomics[start + 1 : stop + 1] if _address(each[1]) == _address(write[1])]
        if not write[1].wrote or _address(read[1]) != _address(write[1]) or not _is_relied_on(read, scripts):
            continue
        if any(each.instruction.what in ("set", "unlock") for each in between):
            continue  # a store ends the release sequence, and reads nothing itself
        needed = 1 if write[1].agent[0] == read[1].agent[0] else 2
        if min(SCOPES.index(each[1].instruction.scope) for each in (write, read)) < needed:
            continue
        # Waves may release before a barrier, and one of them write for its workgroup after it.
        leads = (in_workgroup if needed == 2 else program_order)[:, number[write]]
        # One wave may poll for its workgroup, and the others acquire after a barrier.
        follows = (in_workgroup if needed == 2 else program_order)[number[read]]
        acquires = [read, *(each for each in fences if follows[number[each]])]
        acquires = [number[each] for each in acquires if _scope(each[1], "acquire") >= needed]
        signals[number[write], number[read]] = shows[number[write], acquires] = True
        for release in [write, *(each for each in fences if leads[number[each]])]:
            if _scope(release[1], "release") >= needed:
                tells[number[release], number[read]] = synchronizes[number[release], acquires] = True
    before = _closure(program_order | meets | synchronizes)
    # What goes past the caches needs no release, if an atomic write of its own workgroup follows it.
    past_caches = np.array(
        [
            [
                a.instruction.what.startswith("volatile")
                and a.instruction.space == "global"
                and a.agent[0] == b.agent[0]
                for _, b in nodes
            ]
            for _, a in nodes
        ]
    )
    onward = before | np.eye(len(nodes), dtype=bool)
    while ((wider := before | (before & past_caches) @ shows @ onward) != before).any():
        before = wider
    # Nor does it need an acquire.
    before_uncached = before | (before @ tells | (before & past_caches) @ signals) @ in_workgroup

    def precedes(a, b):
        return (before_uncached if b[1].instruction.what in ("volatile read", "update") else before)[
            number[a], number[b]
        ]

    found = set()
    for a, b in combinations([each for each in nodes if each[1].instruction.what in DATA], 2):
        kinds = {a[1].instruction.what, b[1].instruction.what}
        conflicts = (
            _address(a[1]) == _address(b[1]) and kinds != {"update"} and kinds & {"write", "volatile write", "update"}
        )
        if conflicts and not precedes(a, b) and not precedes(b, a):
            found.add(frozenset((a[1].instruction, b[1].instruction)))
    return found


def _is_relied_on(read, scripts):
    """An atomic whose result is ignored counts only if it asks again where its wave last heeded one."""
    script = scripts[read[1].agent]
    earlier = [each[1] for each in script[: script.index(read) + 1]]
    heeded = [each for each in earlier if each.instruction.what in HEEDED and each.instruction.scope != "wavefront"]
    return bool(heeded) and _address(heeded[-1]) == _address(read[1])


def _closure(edges):
    while ((wider := edges | edges @ edges) != edges).any():
        edges = wider
    return edges


def judged_both_ways(seed):
    """The pairs of instructions that the check accuses, its other findings and notes, and the pairs that do race."""
    program, chance, observer = random_program(seed), random.Random(-seed), AtomicsInOrder()
    target, wave = chance.choice([("gfx942", 64), ("gfx1201", 32)])
    text = text_of(program, wave, chance.choice([None, chance.sample(AGENTS, len(AGENTS))]))
    arguments = [np.zeros(2, np.int32), np.zeros(FLAGS + 1, np.int32)]
    outcome = execute(text, arguments, target, grid=WORKGROUPS, block=WAVES * wave, observers=[observer])
    by_line = {line: instruction for instruction in program for line in instruction.lines}
    accused = {frozenset(by_line[site.line] for site in each.sites) for each in outcome.findings if each.kind == "race"}
    others = [each for each in outcome.findings if each.kind != "race"] + outcome.notes
    if not (found := races(program, observer.seen)):
        arguments, observer = [np.zeros_like(each) for each in arguments], AtomicsInOrder(is_contrary=True)
        execute(text, arguments, target, grid=WORKGROUPS, block=WAVES * wave, observers=[observer], check=False)
        found = races(program, observer.seen)
    return accused, others, found
