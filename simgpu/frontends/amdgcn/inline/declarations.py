"""Holds what a statement does to registers against what its constraints tell the compiler."""

from collections.abc import Collection, Sequence

from simgpu.errors import InputError
from simgpu.frontends.amdgcn.assembly.operands import Registers
from simgpu.frontends.amdgcn.inline.constraints import Constraints, names_in
from simgpu.frontends.amdgcn.inline.statement import Placed
from simgpu.frontends.amdgcn.registers import M0, Name, spelled

_FREE = ("exec", "execz", "vccz", "null", "vskip")  # which hold nothing of their own, or are always there to read
_STORAGE = ("v", "a", "s", "vcc", "scc", "m0")
_MAX_REMARKS = 3


class Declarations:
    def __init__(
        self, constraints: Constraints, places: Sequence[Placed], kept: Collection[Name], lost: Collection[Name]
    ) -> None:
        """Earlier statements have written the registers of `kept` and `lost`, and a branch lies after the latter."""
        self.inherits = False  # it reads what an earlier statement has left
        self._constraints, self._kept, self._lost = constraints, kept, lost
        self._inputs: dict[Name, int] = {}  # with the operand's number
        self._outputs: dict[Name, int] = {}
        self._allocated: set[Name] = set()  # the compiler would choose these
        self._written: dict[Name, None] = {}
        self._remarks: dict[str, None] = {}
        for number, (constraint, place) in enumerate(zip(constraints.operands, places)):
            names = names_in(place) if isinstance(place, Registers) else []
            (self._outputs if constraint.is_output else self._inputs).update(dict.fromkeys(names, number))
            self._allocated.update(names if constraint.fixed is None and constraint.tied is None else ())

    @property
    def leaves(self) -> list[Name]:
        """The registers that a later statement could name."""
        return [name for name in {**self._inputs, **self._written} if name not in self._allocated]

    @property
    def remark(self) -> str:
        remarks = list(self._remarks)
        return "; ".join(
            remarks[:_MAX_REMARKS] + [f"and {len(remarks) - _MAX_REMARKS} more"] * (len(remarks) > _MAX_REMARKS)
        )

    def read(self, name: Name, *, is_source: bool = True) -> None:
        """What is not a source may only be read for the bits that an instruction keeps."""
        if name in self._inputs and name not in self._outputs:
            return self._check_overlap(name)
        if name.file in _FREE or name in self._written or name in self._outputs:
            return
        what = spelled([name])
        if name in self._kept:
            self.inherits = True
            if name != M0:
                self._remark(f"it reads {what} as earlier assembly left it, but the compiler may use {what} in between")
        elif name in self._lost:
            raise InputError(f"keeping {what} from one statement to another across a branch is not modelled")
        elif name.file not in _STORAGE:
            raise InputError(f"only the backend knows what {what} holds here")
        elif is_source and name != M0 and name not in self._constraints.clobbers:
            self._remark(f"it reads {what}, which is no operand")

    def write(self, name: Name) -> None:
        """Compilers keep nothing in M0, and warn of it as a clobber."""
        if name.file in _FREE:
            return
        self._written[name] = None
        if name in self._outputs or name in self._constraints.clobbers or name == M0:
            return
        if name in self._inputs:
            self._remark(f"it writes ${self._inputs[name]}, which is only an input")
        else:
            self._remark(
                f"it writes {name.file if name.file == 'vcc' else spelled([name])}, which is not among its clobbers"
            )

    def _check_overlap(self, name: Name) -> None:
        """The compiler may give an output the register of an input, unless the output is an early clobber."""
        operands = self._constraints.operands
        for written in self._written if name in self._allocated else ():
            number = self._outputs.get(written)
            if number is None or written.file != name.file or written in self._inputs or written not in self._allocated:
                continue
            if not operands[number].is_early_clobber:
                self._remark(
                    f"it writes ${number} before it reads ${self._inputs[name]}, and the compiler may give them one "
                    f"register: make ${number} an early clobber, with `=&`"
                )

    def _remark(self, remark: str) -> None:
        self._remarks[remark] = None
