"""The ops' signatures, written once for both clients and for graphs."""

from abc import ABC, abstractmethod
from typing import Generic, TypeVar

from numpy.typing import DTypeLike

from convserve import _requests
from convserve._attributes import (
    Activation,
    ConvPaddingMode,
    Floats,
    Ints,
    MemoryFormat,
    Padding,
    PadMode,
    Priority,
    Rounding,
    as_activation,
)
from convserve._requests import OnStats, Request
from convserve._tensor import Array, TensorLike

Output = TypeVar("Output")


class Ops(ABC, Generic[Output]):
    """`Output` is an array for `Client`, a coroutine for `AsyncClient`, a value for `Graph`."""

    def conv2d(
        self,
        input: TensorLike,
        weight: TensorLike,
        bias: TensorLike | None = None,
        stride: Ints = 1,
        padding: Padding = 0,
        dilation: Ints = 1,
        groups: int = 1,
        *,
        padding_mode: ConvPaddingMode = "zeros",
        activation: str | Activation | None = None,
        tf32: bool = False,
        memory_format: MemoryFormat = "preserve",
        timeout: float | None = None,
        priority: Priority | None = None,
        on_stats: OnStats = None,
    ) -> Output:
        """Convolves by a float `weight` [K, C / groups, kh, kw], adds `bias`, then activates.

        `input` has the weight's dtype, or is uint8, which is converted unscaled.
        """
        request = _requests.conv2d(
            input,
            weight,
            bias,
            stride=stride,
            padding=padding,
            dilation=dilation,
            groups=groups,
            padding_mode=padding_mode,
            activation=activation,
            tf32=tf32,
            memory_format=memory_format,
        )
        return self._run(request, timeout, on_stats, priority)

    def quantized_conv2d(
        self,
        input: TensorLike,
        weight: TensorLike,
        bias: TensorLike | None = None,
        stride: Ints = 1,
        padding: Padding = 0,
        dilation: Ints = 1,
        groups: int = 1,
        *,
        x_zero_point: int = 0,
        w_zero_point: Ints = 0,
        x_scale: float | None = None,
        w_scale: Floats | None = None,
        y_scale: float | None = None,
        y_zero_point: int = 0,
        y_dtype: DTypeLike | None = None,
        rounding: Rounding = "half_even",
        memory_format: MemoryFormat = "preserve",
        timeout: float | None = None,
        priority: Priority | None = None,
        on_stats: OnStats = None,
    ) -> Output:
        """Convolves int8 or uint8 exactly, to int32; or, given the three scales, to `y_dtype`.

        `w_zero_point` and `w_scale` may hold a value for each output channel.
        """
        request = _requests.quantized_conv2d(
            input,
            weight,
            bias,
            stride=stride,
            padding=padding,
            dilation=dilation,
            groups=groups,
            x_zero_point=x_zero_point,
            w_zero_point=w_zero_point,
            x_scale=x_scale,
            w_scale=w_scale,
            y_scale=y_scale,
            y_zero_point=y_zero_point,
            y_dtype=y_dtype,
            rounding=rounding,
            memory_format=memory_format,
        )
        return self._run(request, timeout, on_stats, priority)

    def unfold(
        self,
        input: TensorLike,
        kernel_size: Ints,
        dilation: Ints = 1,
        padding: Padding = 0,
        stride: Ints = 1,
        *,
        timeout: float | None = None,
        priority: Priority | None = None,
        on_stats: OnStats = None,
    ) -> Output:
        """Copies each window into a column: [N, C * kh * kw, H_out * W_out]."""
        request = _requests.unfold(
            input, kernel_size=kernel_size, dilation=dilation, padding=padding, stride=stride
        )
        return self._run(request, timeout, on_stats, priority)

    def fold(
        self,
        input: TensorLike,
        output_size: Ints,
        kernel_size: Ints,
        dilation: Ints = 1,
        padding: Padding = 0,
        stride: Ints = 1,
        *,
        memory_format: MemoryFormat = "preserve",
        timeout: float | None = None,
        priority: Priority | None = None,
        on_stats: OnStats = None,
    ) -> Output:
        """Adds columns back into an image of `output_size`: the adjoint of `unfold`."""
        request = _requests.fold(
            input,
            output_size=output_size,
            kernel_size=kernel_size,
            dilation=dilation,
            padding=padding,
            stride=stride,
            memory_format=memory_format,
        )
        return self._run(request, timeout, on_stats, priority)

    def pad(
        self,
        input: TensorLike,
        *,
        top: int = 0,
        left: int = 0,
        bottom: int = 0,
        right: int = 0,
        mode: PadMode = "constant",
        value: float = 0,
        memory_format: MemoryFormat = "preserve",
        timeout: float | None = None,
        priority: Priority | None = None,
        on_stats: OnStats = None,
    ) -> Output:
        """Adds a border to an image. In the constant mode, a negative side crops."""
        request = _requests.pad(
            input,
            top=top,
            left=left,
            bottom=bottom,
            right=right,
            mode=mode,
            value=value,
            memory_format=memory_format,
        )
        return self._run(request, timeout, on_stats, priority)

    def clone(
        self,
        input: TensorLike,
        *,
        memory_format: MemoryFormat = "preserve",
        dtype: DTypeLike | None = None,
        timeout: float | None = None,
        priority: Priority | None = None,
        on_stats: OnStats = None,
    ) -> Output:
        """Changes the memory format, the dtype or both. Values round to even; integers saturate."""
        request = _requests.clone(input, dtype, memory_format=memory_format)
        return self._run(request, timeout, on_stats, priority)

    def activation(
        self,
        input: TensorLike,
        name: str | Activation,
        *,
        memory_format: MemoryFormat = "preserve",
        timeout: float | None = None,
        priority: Priority | None = None,
        on_stats: OnStats = None,
        **parameters: float | str,
    ) -> Output:
        """Applies a function to each element: `activation(x, "elu", alpha=0.5)`."""
        request = _requests.activation(
            input, activation=as_activation(name, parameters), memory_format=memory_format
        )
        return self._run(request, timeout, on_stats, priority)

    def activation_backward(
        self,
        grad: TensorLike,
        input: TensorLike,
        name: str | Activation,
        *,
        from_output: bool = False,
        memory_format: MemoryFormat = "preserve",
        timeout: float | None = None,
        priority: Priority | None = None,
        on_stats: OnStats = None,
        **parameters: float | str,
    ) -> Output:
        """grad * f'(input). With `from_output`, `input` holds f(x) in place of x."""
        request = _requests.activation_backward(
            grad,
            input,
            activation=as_activation(name, parameters),
            from_output=from_output,
            memory_format=memory_format,
        )
        return self._run(request, timeout, on_stats, priority)

    @abstractmethod
    def _run(
        self,
        request: Request[Array],
        timeout: float | None,
        on_stats: OnStats,
        priority: Priority | None,
    ) -> Output: ...
