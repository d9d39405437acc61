"""Windows, row switch and sums."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from gpukern import _native
from gpukern._call import Call, Operand, broadcast_to, integer, overlaps

__all__ = ["row_switch", "sum", "sum_of_squares", "window_sqdiff"]

_TOTALS = {"b": np.dtype(np.int64), "i": np.dtype(np.int64), "u": np.dtype(np.uint64)}
_SCALARS = (bool, int, float, complex)  # These adapt to the other argument's dtype, as in NumPy.


def _read(call: Call, array: Any, name: str) -> Operand:
    if isinstance(array, np.ndarray) and hasattr(array, "filled"):
        raise TypeError(f"{name} is a masked array: pass {name}.filled(value)")
    return call.read(array, name)


def read_real(call: Call, array: Any, name: str) -> Operand:
    operand = _read(call, array, name)
    if operand.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, not {operand.dtype}")
    return operand


def _axis(axis: Any, ndim: int) -> int:
    number = integer(axis, "axis")
    if not -ndim <= number < ndim:
        raise np.exceptions.AxisError(number, ndim)
    return number % ndim


def _check_out(out: Operand, shape: tuple[int, ...], **inputs: Operand) -> None:
    if out.shape != shape:
        raise ValueError(f"out must have shape {shape}, not {out.shape}")
    for name, operand in inputs.items():
        if overlaps(out, operand):
            raise ValueError(f"out may overlap {name}: pass a separate array")


def _broadcast_shapes(**shapes: tuple[int, ...]) -> tuple[int, ...]:
    first, *others = shapes.values()
    if all(shape == first for shape in others):
        return first
    try:
        return np.broadcast_shapes(first, *others)
    except ValueError:
        listing = " and ".join(f"{name} of shape {shape}" for name, shape in shapes.items())
        raise ValueError(f"cannot broadcast {listing}") from None


def window_sqdiff(
    a: Any,
    b: Any,
    window: int,
    *,
    axis: int = -1,
    out: Any = None,
    dtype: DTypeLike | None = None,
    device: str | None = None,
    stream: Any = None,
) -> Any:
    """Sum the squared differences of two signals over every window.

    ``result[i] = sum((a[i:i + window] - b[i:i + window]) ** 2)``. The time does not grow with the
    window, and nothing is subtracted from a sum, so a spike or a NaN reaches only its own windows.

    Parameters
    ----------
    a, b : array_like
        Real signals, which broadcast against each other.
    window : int
        From 1 to n, the length of `axis`.
    axis : int, optional
        The axis along which windows slide. It has length ``n - window + 1`` in the result.
    out : array, optional
        A floating array to fill and return.
    dtype : dtype, optional
        Of the result. By default that of `out`, else float32 if both inputs are float32 or
        float16, else float64.
    device : {"cpu", "cuda", "cuda:N"}, optional
        By default where the inputs are, or for host data wherever is faster.
    stream : optional
        The CUDA stream on which to work.

    Examples
    --------
    >>> import gpukern
    >>> gpukern.window_sqdiff([1, 2, 3, 4], 0, 2)
    array([ 5., 13., 25.])
    """
    call = Call((a, b), out, device, stream)
    first, second = read_real(call, a, "a"), read_real(call, b, "b")
    shape = _broadcast_shapes(a=first.shape, b=second.shape)
    axis, window = _axis(axis, len(shape)), integer(window, "window")
    if not 1 <= window <= shape[axis]:
        raise ValueError(f"window must be from 1 to the length, {shape[axis]}, not {window}")
    if dtype is not None and np.dtype(dtype).kind != "f":
        raise TypeError(f"dtype must be floating, not {np.dtype(dtype)}")
    result_shape = (*shape[:axis], shape[axis] - window + 1, *shape[axis + 1 :])

    if out is None:
        if dtype is None:
            pairs = (a, first), (b, second)
            single = all(x.dtype.char in "ef" for given, x in pairs if type(given) not in _SCALARS)
            dtype = np.float32 if single else np.float64
        result = call.empty(result_shape, dtype)
    else:
        result = call.write(out)
        _check_out(result, result_shape, a=first, b=second)
        if result.dtype.kind != "f":
            raise ValueError(f"out must be floating, not {result.dtype}")
    first, second = broadcast_to(first, shape), broadcast_to(second, shape)
    call.run(_native.window, first, second, window, axis, result)
    return call.deliver(result) if out is None else out


def _is_same_view(a: Operand, b: Operand) -> bool:
    return a.dtype == b.dtype and _native.same_elements(a, b)


def _converts_natively(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "biuf" and dtype.itemsize <= 8


def _as_branch(operand: Operand, given: Any, dtype: np.dtype[Any]) -> Operand:
    """The operand in `dtype`, unless it is an array that the core converts block by block."""
    if type(given) in _SCALARS:
        return np.asarray(given, dtype)
    if operand.dtype == dtype or (_converts_natively(operand.dtype) and _converts_natively(dtype)):
        return operand
    return np.asarray(operand).astype(dtype)


def _is_column_major(operand: Operand, shape: tuple[int, ...]) -> bool:
    return operand.shape == shape and shape[0] > 1 and 0 < operand.strides[0] < operand.strides[-1]


def row_switch(
    mask: Any,
    if_true: Any,
    if_false: Any,
    *,
    out: Any = None,
    device: str | None = None,
    stream: Any = None,
) -> Any:
    """Take row i from `if_true` where ``mask[i]`` is nonzero, and from `if_false` elsewhere.

    Only the chosen rows are read.

    Parameters
    ----------
    mask : array_like
        Real or boolean, of shape (n,) or (n, 1, ...).
    if_true, if_false : array_like
        Of any rank and any fixed-size dtype. They broadcast to n rows, and their dtypes combine as
        in `numpy.where`.
    out : array, optional
        To fill and return. It may be either branch.
    device : {"cpu", "cuda", "cuda:N"}, optional
        By default where the inputs are, or for host data wherever is faster.
    stream : optional
        The CUDA stream on which to work.

    Examples
    --------
    >>> import gpukern
    >>> gpukern.row_switch([1, 0], [[1, 2], [3, 4]], 0)
    array([[1, 2],
           [0, 0]])
    """
    call = Call((mask, if_true, if_false), out, device, stream)
    rows = read_real(call, mask, "mask")
    yes, no = _read(call, if_true, "if_true"), _read(call, if_false, "if_false")
    if rows.ndim == 0 or any(length != 1 for length in rows.shape[1:]):
        raise ValueError(f"mask must have shape (n,) or (n, 1, ...), not {rows.shape}")
    if not _converts_natively(rows.dtype):
        rows = np.asarray(rows, bool)
    ones = (1,) * (max(rows.ndim, yes.ndim, no.ndim) - 1)
    shape = _broadcast_shapes(if_true=yes.shape, if_false=no.shape)
    shape = (1,) * (len(ones) + 1 - len(shape)) + shape
    if shape[0] not in (1, rows.shape[0]):
        raise ValueError(
            f"mask has {rows.shape[0]} values for {shape[0]} rows of if_true and if_false"
        )
    shape = (rows.shape[0], *shape[1:])
    pairs = (if_true, yes), (if_false, no)
    kinds = [given if type(given) in _SCALARS else x.dtype for given, x in pairs]
    try:
        dtype = np.result_type(*kinds)
    except TypeError:
        raise TypeError(
            f"if_true and if_false have no common dtype: {yes.dtype} and {no.dtype}"
        ) from None
    if dtype.hasobject:
        raise TypeError(f"if_true and if_false must have a fixed-size dtype, not {dtype}")

    if out is None:
        transposed = _is_column_major(yes, shape) or _is_column_major(no, shape)
        result = call.empty(shape[::-1], dtype).T if transposed else call.empty(shape, dtype)
    else:
        result = call.write(out)
        branches = {"if_true": yes, "if_false": no}
        others = {name: x for name, x in branches.items() if not _is_same_view(x, result)}
        _check_out(result, shape, mask=rows, **others)
        if not np.can_cast(dtype, result.dtype, "same_kind"):
            raise TypeError(f"out has dtype {result.dtype}, which cannot take {dtype}")
    yes, no = (broadcast_to(_as_branch(x, given, result.dtype), shape) for given, x in pairs)
    call.run(_native.row_switch, rows, yes, no, result)
    return call.deliver(result) if out is None else out


def _axis_bits(axis: Any, ndim: int) -> int:
    axes = [_axis(each, ndim) for each in (axis if isinstance(axis, tuple) else (axis,))]
    bits = 0
    for each in axes:
        if bits >> each & 1:
            raise ValueError(f"axis names an axis twice: {axis}")
        bits |= 1 << each
    return bits


def total_dtype(terms: np.dtype[Any]) -> np.dtype[Any]:
    """The dtype that NumPy gives a sum."""
    return _TOTALS[terms.kind] if terms.kind in _TOTALS else np.dtype(terms.char)


def _check_total(terms: np.dtype[Any], total: np.dtype[Any], name: str) -> None:
    if total.kind != "f" and (total.kind not in "iu" or terms.kind == "f"):
        expected = "floating" if terms.kind == "f" else "integer or floating"
        raise TypeError(f"{name} must be {expected} for a sum of {terms}, not {total}")


def _sum(
    x: Any,
    axis: Any,
    square: bool,
    out: Any,
    dtype: DTypeLike | None,
    keepdims: bool,
    device: str | None,
    stream: Any,
) -> Any:
    call = Call((x,), out, device, stream)
    terms = read_real(call, x, "x")
    ndim = terms.ndim
    bits = (1 << ndim) - 1 if axis is None else _axis_bits(axis, ndim)
    if keepdims:
        shape = tuple(1 if bits >> i & 1 else n for i, n in enumerate(terms.shape))
    else:
        shape = (
            () if axis is None else tuple(n for i, n in enumerate(terms.shape) if ~bits >> i & 1)
        )
    if dtype is None:
        total = total_dtype(terms.dtype)
    else:
        total = np.dtype(dtype)
        _check_total(terms.dtype, total, "dtype")

    if out is None:
        result = call.empty(shape, total) if shape else np.empty((), total)
        call.run(_native.sum, terms, bits, square, result)
        return call.deliver(result) if shape else result[()]
    result = call.write(out)
    _check_out(result, shape, x=terms)
    _check_total(terms.dtype, result.dtype, "out")
    if dtype is not None and total != result.dtype and {total.kind, result.dtype.kind} != {"f"}:
        raise ValueError(f"dtype is {total}, but out has dtype {result.dtype}")
    call.run(_native.sum, terms, bits, square, result)
    return out


def sum(
    x: Any,
    axis: int | tuple[int, ...] | None = None,
    *,
    out: Any = None,
    dtype: DTypeLike | None = None,
    keepdims: bool = False,
    device: str | None = None,
    stream: Any = None,
) -> Any:
    """Sum an array, as `numpy.sum` does.

    Integers are exact modulo 2**64. Floats are added in float64, with an error that does not grow
    with their number, and a repeated call gives the same bits.

    Parameters
    ----------
    x : array_like
        Real or boolean.
    axis : int or tuple of ints, optional
        The axes to sum over; by default all, which gives a NumPy scalar.
    out : array, optional
        To fill and return.
    dtype : dtype, optional
        Of the result. By default that of `out`, else NumPy's choice.
    keepdims : bool, optional
        Keep the summed axes, with length one.
    device : {"cpu", "cuda", "cuda:N"}, optional
        By default where `x` is, or for host data wherever is faster.
    stream : optional
        The CUDA stream on which to work.

    Examples
    --------
    >>> import gpukern
    >>> gpukern.sum([[1, 2], [3, 4]], axis=0)
    array([4, 6])
    """
    return _sum(x, axis, False, out, dtype, keepdims, device, stream)


def sum_of_squares(
    x: Any,
    axis: int | tuple[int, ...] | None = None,
    *,
    out: Any = None,
    dtype: DTypeLike | None = None,
    keepdims: bool = False,
    device: str | None = None,
    stream: Any = None,
) -> Any:
    """Sum the squares of an array, widening each element first. The parameters are `sum`'s.

    Examples
    --------
    >>> import numpy as np, gpukern
    >>> int(gpukern.sum_of_squares(np.full(100, 200, np.uint8)))
    4000000
    """
    return _sum(x, axis, True, out, dtype, keepdims, device, stream)
