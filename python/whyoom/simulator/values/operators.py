"""What an operator's schema says about the values that it reads and writes."""

from typing import Any

from .pytorch import Tensor, bare_kernels, tensors_in, torch

# In-place operators that do not read what they overwrite. Random ones do not either.
_OVERWRITING = {"copy_", "fill_", "zero_", "_foreach_zero_", "_foreach_copy_"}
# Batch norm updates these, though most of its schemas do not say so.
_STATISTICS = {"running_mean", "running_var"}


class Operator:
    def __init__(self, overload: Any) -> None:
        schema = overload._schema
        self.overload = overload
        self.name: str = schema.name.partition("::")[2]
        self.places = {argument.name: place for place, argument in enumerate(schema.arguments)}
        self.defaults = {argument.name: argument.default_value for argument in schema.arguments}
        self.is_random = torch.Tag.nondeterministic_seeded in overload.tags
        declared = [a for a in schema.arguments if a.alias_info and a.alias_info.is_write]
        self.written: list[str] = [argument.name for argument in declared]
        self.outs: list[str] = [argument.name for argument in declared if argument.kwarg_only]
        if "batch_norm" in self.name and "backward" not in self.name:
            self.written += sorted(_STATISTICS.intersection(self.places).difference(self.written))
        overwrites = self.name in _OVERWRITING or (self.is_random and self.name.endswith("_"))
        self.unread = {*self.outs, *(["self"] if overwrites else [])}
        self.tensor_arguments = [a.name for a in schema.arguments if "Tensor" in str(a.type)]
        # Where a linear algebra routine says that it failed, among its outputs.
        results = self.outs or [result.name for result in schema.returns]
        self.status_place = results.index("info") if "info" in results else None
        self.returns_alias = any(result.alias_info for result in schema.returns)


class Call:
    """An operator with its arguments, which are reached by name."""

    def __init__(self, operator: Operator, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.operator = operator
        self.args = list(args)
        self.kwargs = dict(kwargs)

    def __getitem__(self, name: str) -> Any:
        place = self.operator.places.get(name)
        if place is not None and place < len(self.args):
            return self.args[place]
        return self.kwargs.get(name, self.operator.defaults.get(name))

    def __setitem__(self, name: str, value: Any) -> None:
        place = self.operator.places[name]
        if place < len(self.args):
            self.args[place] = value
        else:
            self.kwargs[name] = value

    def copy(self) -> "Call":
        return Call(self.operator, tuple(self.args), self.kwargs)

    def inputs(self) -> list[Tensor]:
        operator = self.operator
        return tensors_in([self[n] for n in operator.tensor_arguments if n not in operator.unread])

    def outputs(self, result: object) -> list[Tensor]:
        """The new tensors of `result`, then the arguments that were written."""
        new = [] if self.operator.returns_alias else tensors_in(result)
        return new + tensors_in([self[name] for name in self.operator.written])

    def restore_wrapped_numbers(self) -> None:
        """The 2 of `x * 2` is a tensor to the dispatcher, but reaches Python as a number. This puts
        a CPU scalar in its place that leads to the same result type."""
        for name in self.operator.tensor_arguments:
            number = self[name]
            if not isinstance(number, (int, float, complex)):
                continue
            other = tensors_in([*self.args, *self.kwargs.values()])[0]
            wide = torch.float64 if isinstance(number, float) else None
            with bare_kernels():
                scalar = torch.tensor(number, dtype=wide, device="cpu")
                wanted = torch.result_type(other, number)
                same = self.operator.name == "copy_" or torch.result_type(other, scalar) == wanted
                self[name] = scalar if same else scalar.to(wanted)
