"""Where in the user's file a step comes from."""

from dataclasses import dataclass

from simgpu.errors import InputError, InternalError

_LONGEST_NAME, _LONGEST_CAUSE = 100, 600


@dataclass(frozen=True, eq=False, slots=True)
class Location:
    """One operation or instruction of the user's. Its steps share this very object."""

    line: int
    name: str

    def error(self, cause: str) -> InputError:
        more = "..." * (len(cause) > _LONGEST_CAUSE)
        return InputError(f"{self.name[:_LONGEST_NAME]}: {cause[:_LONGEST_CAUSE]}{more}", self.line or None)

    def blame(self, error: Exception) -> Exception:
        """What to raise for an exception that came up while working on this operation."""
        if isinstance(error, InputError):
            return error if error.line else self.error(error.cause)
        if isinstance(error, MemoryError):
            return self.error("there is not enough memory to run it")
        if isinstance(error, InternalError):
            return error
        bug = InternalError(f"{error!r}, at {self.name[:_LONGEST_NAME]} on line {self.line}")
        return bug.with_traceback(error.__traceback__)
