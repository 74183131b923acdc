"""The user's stochastic model: parameters and uniforms in, simulated measurements out."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from botorch_rbi._utils.arrays import as_rows, as_tensor, check_count
from botorch_rbi._utils.sampling import uniforms
from botorch_rbi.calibration.samples import column_names


class StochasticModel:
    """Random inputs, the response to them, and the error with which it is measured.

    Attributes:
        input_names: The names of the inputs, if `simulator` has such an attribute.
        dim: The uniforms of one row: those of the inputs, then those of the noise.
    """

    def __init__(
        self,
        simulator: Callable[..., Any],
        response: Callable[..., Any] | None,
        num_uniforms: int | None,
        noise: Any,
        observed: Tensor,
        output_names: list[Any] | None,
    ) -> None:
        if not callable(simulator):
            raise TypeError(f"`simulator` must be a function, not {type(simulator).__name__}.")
        if not (response is None or callable(response)):
            raise TypeError(f"`response` must be a function, not {type(response).__name__}.")
        if num_uniforms is None and not hasattr(simulator, "num_uniforms"):
            raise TypeError("`num_uniforms` must say how many uniforms `simulator` takes per row.")
        self.num_uniforms = check_count(
            getattr(simulator, "num_uniforms", None) if num_uniforms is None else num_uniforms,
            "num_uniforms",
        )
        self.device, self.num_outputs = observed.device, observed.shape[-1]
        self.simulator, self.response, self.output_names = simulator, response, output_names
        self.input_names: list[str] | None = getattr(simulator, "input_names", None)
        self.noise = None if noise is None else self._checked_noise(noise)
        self.dim = self.num_uniforms + (0 if noise is None else self.num_outputs)
        self._measured: list[int] | slice = slice(None)
        if response is None and self.input_names and output_names:
            self._measured = match_names(output_names, self.input_names, "observed")

    def uniforms(self, count: int, seed: int) -> Tensor:
        """`count x dim` quasi-random rows."""
        return uniforms(count, self.dim, seed).to(self.device)

    def inputs(self, theta: Tensor, u: Tensor) -> Tensor:
        """`b x N x d` random inputs."""
        values = as_tensor(_call(self.simulator, theta, u[:, : self.num_uniforms]), "simulator")
        inputs = values.unsqueeze(-1) if values.ndim == 2 else values
        if inputs.ndim != 3 or inputs.shape[:2] != (len(theta), len(u)):
            raise ValueError(
                f"For {len(theta)} parameter sets and {len(u)} rows of uniforms, `simulator` must "
                f"return {len(theta)} x {len(u)} x d values, not shape {tuple(values.shape)}."
            )
        return inputs.to(self.device)

    def paired_inputs(self, theta: Tensor, u: Tensor) -> Tensor:
        """`N x d` random inputs, each row of uniforms with a parameter set of its own."""
        if hasattr(self.simulator, "paired"):
            return self.simulator.paired(theta, u)
        # A simulator crosses all parameter sets with all rows. Small blocks waste least.
        blocks = zip(theta.split(64), u.split(64), strict=True)
        return torch.cat([self.inputs(*block).diagonal().T for block in blocks])

    def respond(self, inputs: Tensor, conditions: Tensor | None = None) -> Tensor:
        """The `... x N x m` outputs for `... x N x d` inputs and `N x c` test conditions."""
        if self.response is None:
            outputs = inputs[..., self._measured]
        else:
            if conditions is not None and conditions.shape[-1]:
                inputs = torch.cat([inputs, conditions.expand(*inputs.shape[:-1], -1)], dim=-1)
            rows = inputs.flatten(0, -2)
            result = _call(self.response, rows)
            if names := column_names(result):
                result = as_rows(result, self.output_names or names, "response", finite=False)
            outputs = as_tensor(result, "response").to(self.device)
            if outputs.ndim not in (1, 2) or len(outputs) != len(rows):
                raise ValueError(
                    f"For {len(rows)} rows, `response` must return {len(rows)} x "
                    f"{self.num_outputs} values, not shape {tuple(outputs.shape)}."
                )
            outputs = outputs.reshape(*inputs.shape[:-1], -1)
        if outputs.shape[-1] != self.num_outputs:
            raise ValueError(
                f"`{'simulator' if self.response is None else 'response'}` returns "
                f"{outputs.shape[-1]} outputs, but `observed` has {self.num_outputs} columns."
            )
        return outputs

    def with_noise(self, outputs: Tensor, u: Tensor) -> Tensor:
        if self.noise is None:
            return outputs
        return outputs + self.noise * torch.special.ndtri(u[..., self.num_uniforms :])

    def measure(self, inputs: Tensor, u: Tensor, conditions: Tensor | None = None) -> Tensor:
        """The `... x N x m` measurements of `... x N x d` inputs."""
        return self.with_noise(self.respond(inputs, conditions), u)

    def _checked_noise(self, noise: Any) -> Tensor:
        if hasattr(noise, "keys"):
            if self.output_names is None:
                raise ValueError("`noise` has names, so `observed` must have named columns.")
            noise = as_rows(noise, self.output_names, "noise")
        sd = as_tensor(noise, "noise").flatten().to(self.device)
        if len(sd) not in (1, self.num_outputs) or not (sd.isfinite() & (sd >= 0)).all():
            raise ValueError(
                f"`noise` must be one standard deviation, or one for each of the "
                f"{self.num_outputs} outputs, finite and not negative; it is {sd.tolist()}."
            )
        return sd


def match_names(wanted: Sequence[Any], inputs: Sequence[str], argument: str) -> list[int] | slice:
    """The columns of the inputs that are `wanted`: by name, or by position if no name is shared."""
    if set(wanted) <= set(inputs):
        return [inputs.index(name) for name in wanted]
    if set(wanted) & set(inputs):
        raise ValueError(
            f"`{argument}` names {list(wanted)}, but the calibrated inputs are {list(inputs)}."
        )
    return slice(None)


@torch.no_grad()
def _call(function: Callable[..., Any], *tensors: Tensor) -> Any:
    # Copies, so that a function that works in place cannot spoil the common random numbers.
    try:
        return function(*(tensor.clone() for tensor in tensors))
    except (TypeError, AttributeError) as error:
        error.add_note("`simulator` and `response` get torch tensors. For numpy, use `x.numpy()`.")
        raise
