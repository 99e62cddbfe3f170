"""What a race says to the user."""

from simgpu.checks.races.ledger import NOTE, Cause, Party, Race
from simgpu.checks.races.sites import AccessSite, Kind, Sites
from simgpu.engine.findings import site_of
from simgpu.errors import Finding, Moment, Site
from simgpu.program.buffers import Space
from simgpu.program.geometry import Geometry
from simgpu.program.ordering import Scope
from simgpu.program.steps import Atomic

HIDDEN = "these inputs hide it, as the values happen to be equal"
CONTRARY = "it happens only if the atomics come in another order than they did here"

_DOES = dict(zip(Kind, ("writes", "reads", "atomically updates", "atomically reads")))
_DOING = dict(zip(Kind, ("writing", "reading", "atomically updating", "atomically reading")))
_NOUNS = dict(zip(Kind, ("write", "read", "atomic", "atomic")))
_ASYNC_WAIT = "put an asyncmark after the copy and wait for it"
_GLOBAL_FENCE = "use a barrier that fences global memory, such as a plain gpu.barrier"


def finding(race: Race, geometry: Geometry, sites: Sites) -> Finding:
    if race.cause in (Cause.LANE_ORDER, Cause.ROUNDING, Cause.ATOMICITY):
        message, advice = _between_lanes(race)
    elif race.cause is Cause.COPY_WAIT:
        message, advice = _within_wave(race)
    elif race.key.is_between_workgroups:
        message, advice = _between_workgroups(race, geometry), _missing_between_workgroups(race, sites)
    else:
        message, advice = _between_waves(race), _missing_between_waves(race, sites)
    places = tuple(_place(party, race.offset, geometry) for party in (race.writer, race.other))
    return Finding("race", race.line, message, race.count, race.writer.workgroup, places, advice)


def _place(party: Party, offset: int, geometry: Geometry) -> Site:
    moment = Moment(party.workgroup, party.wave, party.lane, party.trips, offset - party.site.start)
    return site_of(
        party.site.line, moment, geometry, party.site.step.block.loops, party.callers or party.site.step.callers
    )


def _element(site: AccessSite, offset: int) -> str:
    return site.buffer.element_at(offset - site.start)


def _it(first: AccessSite, second: AccessSite, offset: int) -> str:
    return "it" if first.buffer is second.buffer else f"the same memory as {_element(second, offset)}"


def _named(site: AccessSite) -> str:
    return f"the {_NOUNS[site.kind]} at line {site.line}"


def _between_lanes(race: Race) -> tuple[str, str]:
    """The message and the advice."""
    lanes, element = f"lanes {race.later.lane} and {race.earlier.lane}", _element(race.later.site, race.offset)
    if race.cause is Cause.ATOMICITY:
        return f"{lanes} both add to {element}, and one of the updates is lost", "use an atomic"
    lost = "but they differ only by rounding" if race.cause is Cause.ROUNDING else "and the other's value is lost"
    return f"{lanes} store different values to {element}", f"either may win, {lost}"


def _within_wave(race: Race) -> tuple[str, str]:
    """The message and the advice, where one of the two is a copy."""
    wave, later, earlier = race.later.wave, race.later.site, race.earlier.site
    element = _element(later, race.offset)
    if earlier.step.copy == "async":
        pending = f"its own async copy of line {earlier.line} may still be writing it"
        return f"wave {wave} {_DOES[later.kind]} {element} at line {later.line} while {pending}", _ASYNC_WAIT
    pending = f"its own {_NOUNS[earlier.kind]} of line {earlier.line} may be pending"
    return f"wave {wave} copies to {element} while {pending}", "LLVM promises to keep them in order, but emits no wait"


def _between_waves(race: Race) -> str:
    later, earlier = race.later.site, race.earlier.site
    does = "overwrites" if later.kind is Kind.WRITE else _DOES[later.kind]
    element, it = _element(later, race.offset), _it(later, earlier, race.offset)
    return (
        f"wave {race.later.wave} {does} {element} at line {later.line} "
        f"while wave {race.earlier.wave} may still be {_DOING[earlier.kind]} {it} at line {earlier.line}"
    )


def _missing_between_waves(race: Race, sites: Sites) -> str:
    later, earlier, barrier = race.later.site, race.earlier.site, f"the barrier at line {race.barrier_line}"
    if race.cause is Cause.ACQUIRE:
        return f"an atomic tells of {_named(earlier)}, but no acquire follows it before {_named(later)}"
    if race.cause is Cause.CACHE_FLUSH:
        return f"the reader's cache may be stale: an acquire of global memory must follow {barrier}"
    if race.cause is Cause.WAIT:
        what = f"the copy at line {earlier.line}" if earlier.step.copy else _named(earlier)
        if race.verdict == NOTE:
            return f"only what the backend happens to emit makes {barrier} wait for {what}"
        return f"{barrier} does not wait for {what}: {_remedy(earlier)}"
    advice = f"no barrier lies between {_named(earlier)} and {_named(later)}"
    if sites.flags:
        advice += f", and no release hands the first over by an atomic{_too_narrow(sites, Scope.WORKGROUP)}"
    return advice


def _remedy(pending: AccessSite) -> str:
    if pending.step.copy == "async":
        return f"no workgroup fence does, so {_ASYNC_WAIT} first"
    if pending.step.copy:
        return "wait for vmcnt before it, or use a barrier that fences LDS"
    if pending.space is Space.LDS:
        return "wait for LDS before it (lgkmcnt or dscnt), or use a barrier that fences LDS"
    return _GLOBAL_FENCE


def _between_workgroups(race: Race, geometry: Geometry) -> str:
    writer, other = race.writer.site, race.other.site
    first, second = (geometry.workgroup_name(party.workgroup) for party in (race.writer, race.other))
    return (
        f"{first} {_DOES[writer.kind]} {_element(writer, race.offset)}, "
        f"and {second} {_DOES[other.kind]} {_it(writer, other, race.offset)} at line {other.line}"
    )


def _missing_between_workgroups(race: Race, sites: Sites) -> str:
    later, earlier = _named(race.later.site), _named(race.earlier.site)
    if race.cause is Cause.ACQUIRE:
        return f"an atomic tells of {earlier}, but no acquire of agent scope follows it before {later}"
    if race.cause is Cause.OWN_ACQUIRE:
        stale = f"another wave acquires {earlier}, but the reader's cache may be stale"
        return f"{stale}: an acquire of global memory must follow the barrier between them"
    has_flags = any(extent.space is Space.GLOBAL for extent in sites.flags)
    if has_flags and race.verdict != NOTE and (advice := _not_written_out(race.earlier.site)):
        return advice
    if race.cause is Cause.WAIT:
        waits = (
            "waits for it only by what the backend happens to emit" if race.verdict == NOTE else "does not wait for it"
        )
        return f"another wave releases {earlier}, but the barrier between them {waits}: {_GLOBAL_FENCE}"
    if not has_flags:
        return "workgroups run in any order, and no barrier joins them"
    missing = f"no release of agent scope follows {earlier} and hands it over, by an atomic, before {later}"
    return missing + _too_narrow(sites, Scope.AGENT)


def _not_written_out(site: AccessSite) -> str:
    """Advice for a write whose kernel orders it by waits and cache policies, and not by fences."""
    if site.kind is not Kind.WRITE:
        return ""
    if site.is_instruction:
        needs = "a wait for it and, if the GPU has several L2 caches, its own sc1 or a buffer_wbl2 sc1 before that wait"
        return f"no flag hands over {_named(site)}: before the flag, that takes {needs}"
    if site.step.volatile:
        remedy = "each wave must wait for it, as `s_waitcnt vmcnt(0)` does on CDNA, before a barrier and the flag"
        return f"{_named(site)} goes past the caches, but may still be under way when a flag is set: {remedy}"
    return ""


def _too_narrow(sites: Sites, needed: Scope) -> str:
    flags = [extent for extent in sites.flags if needed is Scope.WORKGROUP or extent.space is Space.GLOBAL]
    for site in (site for extent in flags for site in extent.sites):
        if isinstance(site.step, Atomic) and (scope := site.step.ordering.scope) < needed:
            return f"; the atomic at line {site.line} has only {scope.name.lower()} scope"
    return ""
