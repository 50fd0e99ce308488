"""A joint posterior: an array that knows the variables and the states of its axes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rayjt.formats.new_frames import new_frame
from rayjt.model.errors import UnknownKey, suggest


class Joint(np.ndarray):
    """A NumPy array with an axis a variable, which may also be indexed by states.

    An array that is computed from it has no labels, since they might no longer be true.

    >>> joint = calibrator.joint("lung", "bronc", evidence={"dysp": "yes"})
    >>> joint.variables, joint.states["lung"], bool(joint["no", "yes"] == joint[1, 0])
    (('lung', 'bronc'), ('yes', 'no'), True)
    """

    __slots__ = ("_axes",)
    #: A model's variables and states, and the number of each axis's variable. NumPy leaves it unset on a view.
    _axes: tuple[Sequence[str], Mapping[str, tuple[str, ...]], Sequence[int]]

    @property
    def variables(self) -> tuple[str, ...]:
        if not self._is_labelled:
            raise AttributeError("This array was made from a joint, and has no labels. Ask the joint itself.")
        variables, _, scope = self._axes
        return tuple(variables[number] for number in scope)

    @property
    def states(self) -> dict[str, tuple[str, ...]]:
        return {variable: self._axes[1][variable] for variable in self.variables}

    def to_dict(self) -> dict[str, Any]:
        """Plain values, as `rayjt calibrate --joint` writes them in JSON.

        >>> calibrator.joint("lung", "bronc").to_dict()["states"]
        [['yes', 'no'], ['yes', 'no']]
        """
        return self._record() | {"probabilities": self.tolist()}

    def to_frame(self, library: str = "pandas") -> Any:
        """A data frame of "pandas", "polars" or "pyarrow", with a row for each combination of states.

        >>> list(calibrator.joint("lung", "bronc").to_frame().columns)
        ['lung', 'bronc', 'probability']
        """
        positions = np.unravel_index(np.arange(self.size), self.shape)
        columns = {v: np.array(states, object)[at].tolist() for (v, states), at in zip(self.states.items(), positions)}
        name = "probability"
        while name in columns:
            name += "_"
        return new_frame(columns | {name: np.asarray(self).flatten()}, library)

    def __getitem__(self, key: Any) -> Any:
        parts = key if isinstance(key, tuple) else (key,)
        if self._is_labelled and any(isinstance(part, str) for part in parts):
            key = self._positions(parts)
        return np.asarray(self)[key]

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        # An operation in place must give this very array back.
        return array if array is self else array[()] if return_scalar else np.asarray(array)

    def __copy__(self) -> Any:
        # The method `copy` drops the labels, because NumPy's `sort`, for one, rearranges what that gives it.
        return labelled(np.array(self), *self._axes) if self._is_labelled else np.array(self)

    def __deepcopy__(self, memo: Any) -> Any:
        return self.__copy__()

    def __reduce__(self) -> Any:
        if not self._is_labelled:
            return np.asarray(self).__reduce__()
        return labelled, (np.asarray(self), self.variables, self.states, range(self.ndim))

    def __repr__(self) -> str:
        if not self._is_labelled:
            return repr(np.asarray(self))
        return f"Joint({np.array2string(np.asarray(self), separator=', ', prefix='Joint(')}, states={self.states})"

    def _repr_html_(self) -> str | None:
        from rayjt.report.notebook import joint_html

        return joint_html(self._record()) if self._is_labelled else None

    @property
    def _is_labelled(self) -> bool:
        return hasattr(self, "_axes")

    def _record(self) -> dict[str, Any]:
        states = list(map(list, self.states.values()))
        return {"variables": list(self.variables), "states": states, "probabilities": np.asarray(self)}

    def _positions(self, parts: tuple[Any, ...]) -> tuple[Any, ...]:
        if len(parts) > self.ndim or not all(isinstance(part, str | int | np.integer | slice) for part in parts):
            raise IndexError(f"Give a state, a position or a slice for each of {self.variables}, not {parts!r}.")
        positions = []
        for part, (variable, states) in zip(parts, self.states.items()):
            if isinstance(part, str) and part not in states:
                raise UnknownKey(f"Unknown state {part!r} of {variable!r}. {suggest(part, states)}")
            positions.append(states.index(part) if isinstance(part, str) else part)
        return tuple(positions)


def labelled(
    table: np.ndarray, variables: Sequence[str], states: Mapping[str, tuple[str, ...]], scope: Sequence[int]
) -> Joint:
    """A view of a table whose axes are the `variables` at the places in `scope`. Labels are looked up only if used."""
    joint = table.view(Joint)
    joint._axes = variables, states, scope
    return joint
