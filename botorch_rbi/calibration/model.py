"""The user's stochastic model: parameters and uniforms in, simulated measurements out."""

import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from botorch_rbi._utils.arrays import as_rows, as_tensor, check_count
from botorch_rbi._utils.sampling import uniforms
from botorch_rbi.calibration.samples import column_names


class StochasticModel:
    """Random inputs, the response to them, and the error with which it is measured."""

    def __init__(
        self,
        simulator: Callable[..., Any],
        response: Callable[..., Any] | None,
        num_uniforms: int | None,
        noise: Any,
        observed: Tensor,
        output_names: list[Any] | None,
    ) -> None:
        if num_uniforms is None and not hasattr(simulator, "num_uniforms"):
            raise TypeError("`num_uniforms` must say how many uniforms `simulator` takes per row.")
        self.num_uniforms = check_count(
            getattr(simulator, "num_uniforms", None) if num_uniforms is None else num_uniforms,
            "num_uniforms",
        )
        self.device, self.num_outputs = observed.device, observed.shape[-1]
        self.output_names = output_names
        self.simulator = _ArrayFunction(simulator, "simulator")
        self.response = None if response is None else _ArrayFunction(response, "response")
        self.noise = None if noise is None else self._checked_noise(noise)

    def uniforms(self, count: int, seed: int) -> Tensor:
        """Quasi-random rows that drive the inputs and, in further columns, the noise."""
        extra = 0 if self.noise is None else self.num_outputs
        return uniforms(count, self.num_uniforms + extra, seed).to(self.device)

    def inputs(self, theta: Tensor, u: Tensor) -> Tensor:
        """`b x N x d` random inputs."""
        values = as_tensor(self.simulator(theta, u[:, : self.num_uniforms]), "simulator")
        inputs = values.unsqueeze(-1) if values.ndim == 2 else values
        if inputs.ndim != 3 or inputs.shape[:2] != (len(theta), len(u)):
            raise ValueError(
                f"For {len(theta)} parameter sets and {len(u)} rows of uniforms, `simulator` must "
                f"return {len(theta)} x {len(u)} x d values, not shape {tuple(values.shape)}."
            )
        return inputs.to(self.device)

    def measure(self, inputs: Tensor, u: Tensor) -> Tensor:
        """The `... x N x m` measurements of `... x N x d` inputs."""
        outputs = inputs
        if self.response is not None:
            rows = inputs.flatten(0, -2)
            result = self.response(rows)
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
        if self.noise is None:
            return outputs
        return outputs + self.noise * torch.special.ndtri(u[:, self.num_uniforms :])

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


class _ArrayFunction:
    """A function written in torch or in numpy. It gets tensors, unless it objects to them."""

    def __init__(self, function: Callable[..., Any], argument: str) -> None:
        if not callable(function):
            raise TypeError(f"`{argument}` must be a function, not {type(function).__name__}.")
        self.function, self.argument = function, argument
        # The values of `in_numpy` that remain to be tried, in order.
        self.modes = [False, True]

    def __call__(self, *tensors: Tensor) -> Any:
        in_numpy, *others = self.modes
        if not others:
            return self._call(tensors, in_numpy)
        try:
            with warnings.catch_warnings(record=True) as caught:
                # This is how numpy complains about being handed a tensor.
                warnings.filterwarnings("always", "__array", DeprecationWarning)
                result = self._call(tensors, in_numpy)
        except Exception as error:
            try:
                result, self.modes = self._call(tensors, not in_numpy), others
            except Exception as other:
                error.add_note(f"`{self.argument}` fails on numpy arrays as well: {other!r}")
                raise error from None
        else:
            complained = any(str(warning.message).startswith("__array") for warning in caught)
            self.modes = [True, False] if complained and not in_numpy else [in_numpy]
        return result

    @torch.no_grad()
    def _call(self, tensors: tuple[Tensor, ...], in_numpy: bool) -> Any:
        # Copies, so that a function that works in place cannot spoil the common random numbers.
        copies = [tensor.clone() for tensor in tensors]
        return self.function(*([copy.cpu().numpy() for copy in copies] if in_numpy else copies))
