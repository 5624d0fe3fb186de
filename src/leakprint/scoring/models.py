"""A fitted model as an output: its fitted attributes, and what it predicts for rows that the attack knows."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from importlib import import_module
from typing import Any

import numpy as np

from leakprint.domains import Domain, Floats, Table
from leakprint.domains.literals import assignment

PLANTED, PUBLIC = "predictions on the planted rows", "predictions on public rows"
# The ways to ask a model, the most telling first.
_METHODS = ("decision_function", "predict_proba", "predict")
# What a composite of scikit-learn holds its fitted parts in, with no underscore at its end.
_PARTS = ("steps", "transformer_list")


@lru_cache(maxsize=256)
def is_model(kind: type) -> bool:
    """Whether objects of this class are fitted or make predictions, as scikit-learn's do."""
    return any(hasattr(kind, name) for name in ("fit", *_METHODS))


def fitted_attributes(model: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """What a model has learned, and whatever data it holds in private, which a pickle of it gives away too.

    The first is the public attributes whose names end in an underscore, as scikit-learn has it, or with none,
    all of them. The other public ones are settings, such as an accountant, which nobody means to release.
    """
    held = {name: value for name, value in vars(model).items() if not callable(value)}
    public = {name: value for name, value in held.items() if name[0] != "_"}
    fitted = {name: value for name, value in public.items() if name.endswith("_") or name in _PARTS}
    if not fitted and not hasattr(model, "get_params"):  # an estimator that is not fitted has nothing to show
        fitted = {name: value for name, value in public.items() if not _draws_noise(value)}
    return fitted | {name: value for name, value in held.items() if name[0] == "_" and _is_data(value)}, {}


def _is_data(value: Any) -> bool:
    """Whether it is made of numbers, text, arrays, frames and models, unlike a generator or a lock."""
    if isinstance(value, dict):
        return all(map(_is_data, value.items()))
    if isinstance(value, list | tuple | set | frozenset):
        return all(map(_is_data, value))
    kind: type = type(value)
    return isinstance(value, int | float | str | None) or hasattr(value, "shape") or is_model(kind)


def _draws_noise(value: Any) -> bool:
    return isinstance(value, np.random.Generator | np.random.RandomState)


def open_tree(tree: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """The arrays of one of scikit-learn's decision trees."""
    names = ("feature", "threshold", "value", "impurity", "n_node_samples")
    return {name: getattr(tree, name) for name in names}, {}


class Questions:
    """Asks models about the `planted` rows and some `public` ones, which `present` gives as an input."""

    def __init__(
        self, domain: Domain, planted: Floats, public: Floats, present: Callable[[Floats], Any]
    ) -> None:
        # A model may refuse a row that the mechanism would have clipped.
        rows = domain.nearest(np.vstack([planted, public]), within=True)
        self._input, self._split = partial(present, rows), len(planted)
        # The features are a column of vectors, all numbers, all columns, or all but a label at the end.
        self._matrices = [rows, rows[:, :-1]]
        if isinstance(domain, Table):
            vectors = [rows[:, span] for span in domain.spans.values() if span.stop - span.start > 1]
            self._matrices = [*vectors, rows[:, ~domain.labelled], *self._matrices]

    def ask(self, model: Any) -> dict[str, Any]:
        """The model's predictions. There are none if it takes the rows in no form."""
        method = next((getattr(model, name) for name in _METHODS if hasattr(model, name)), None)
        for given in self._forms(model) if method else ():
            with suppress(Exception):
                if len(answer := np.asarray(method(given()))) == len(self._matrices[0]):  # type: ignore[misc]
                    return {PLANTED: answer[: self._split], PUBLIC: answer[self._split :]}
        return {}

    def _forms(self, model: Any) -> Iterator[Callable[[], Any]]:
        """The rows as the model may take them, the likeliest first."""
        names, width = getattr(model, "feature_names_in_", None), getattr(model, "n_features_in_", None)
        if names is not None:
            yield lambda: _selected(self._input(), list(names))
        if width is None:
            yield self._input
        yield from (matrix.copy for matrix in self._matrices if matrix.shape[1] == (width or matrix.shape[1]))

    def readers(self, formula: str) -> list[str]:
        """Functions `read`, one of which should give what `formula` uses of a model."""
        if PLANTED not in formula and PUBLIC not in formula:
            return ["def read(model):\n    return vars(model)\n\n"]
        forms = [(assignment("rows", matrix), "rows") for matrix in self._matrices]
        given = assignment("rows", self._input())
        forms += [(given, "rows"), (given, "pandas.DataFrame(dict(rows))[model.feature_names_in_]")]
        return [
            f"{rows}\n\ndef read(model):\n"
            f"    ask = next(getattr(model, name) for name in {_METHODS} if hasattr(model, name))\n"
            f"    answers = np.asarray(ask({argument}))\n"
            f"    planted, public = answers[:{self._split}], answers[{self._split}:]\n"
            f"    return vars(model) | {{{PLANTED!r}: planted, {PUBLIC!r}: public}}\n\n"
            for rows, argument in forms
            if rows is not None
        ]


def _selected(given: Any, names: list[str]) -> Any:
    """Some columns of an input. A model that knows their names was fitted to a frame."""
    return (
        import_module("pandas").DataFrame({name: given[name] for name in names})
        if isinstance(given, dict)
        else given[names]
    )


def was_asked(output: Any) -> bool:
    """Whether a plain output is a model with its predictions, or with the attributes of a fitted one."""
    return isinstance(output, dict) and (PLANTED in output or "n_features_in_" in output)
