"""Fourier transforms. Each call compiles, so few rows ask for a second derivative."""

from functools import partial

from harness import OMITTED, Case, DType, Refused, floats, ints, tensors, typed

first_order = partial(Case, second_order=False)

REAL, COMPLEX = typed("float64", (2, 3, 4)), typed("complex64", (2, 3, 4))
INPUTS = {
    "fft": COMPLEX,
    "ifft": REAL,
    "rfft": REAL,
    "irfft": COMPLEX,
    "hfft": COMPLEX,
    "ihfft": REAL,
}
SIGNAL = floats((20,))


def stft(torch, *args, return_complex=False, **options):
    return torch.stft(*args, return_complex=return_complex, **options)


spectrogram = partial(
    first_order,
    "stft",
    reference=stft,
    unlike_oneflow="it has no gradient, and its two-sided result is wrong for an odd n_fft",
)

CASES = [
    *[first_order(f"fft.{n}", x, n=5, dim=1, norm="ortho") for n, x in INPUTS.items()],
    *[first_order(f"fft.{n}2", x) for n, x in INPUTS.items()],
    *[first_order(f"fft.{n}n", x, (-1, 3), (2, 0), "forward") for n, x in INPUTS.items()],
    Case("fft.rfft", floats((5,))),
    Case("fft.irfft", typed("complex128", (3,))),
    Case("fft.fft", ints((3,))),
    first_order("fft.hfft", floats((3,))),
    first_order("fft.rfftn", floats((2, 2, 3, 3))),
    first_order("fft.irfftn", COMPLEX, (2, -1)),
    *[
        Case(f"fft.{name}", floats((3, 4), (0,)) + typed("complex64 int64", (5,)), [OMITTED, 0])
        for name in ("fftshift", "ifftshift")
    ],
    *[
        Case(f"fft.{name}", [1, 4, 5], [OMITTED, 0.1], dtype=[OMITTED, DType("float64")])
        for name in ("fftfreq", "rfftfreq")
    ],
    Case("hann_window", [0, 2, 5], [OMITTED, False], dtype=[OMITTED, DType("float64")]),
    Case("hann_window", 1, unlike_oneflow="it gives int64"),
    Case("kaiser_window", [0, 1, 6], [True, False], [OMITTED, 3.0]),
    Case(
        "istft",
        typed("complex64", (5, 6), (2, 5, 4)),
        8,
        hop_length=[OMITTED, 3],
        window=[OMITTED, *floats((8,), low=0.5, requires_grad=False)],
        center=[True, False],
        normalized=[False, True],
        length=[OMITTED, 5, 30],
    ),
    Case("hamming_window", [0, 1, 6], [True, False], [OMITTED, 0.6]),
    spectrogram(SIGNAL, 8),
    spectrogram(floats((2, 20)), 8, 3, 8, floats((8,)), False, normalized=True),
    spectrogram(SIGNAL, 7, 2, pad_mode="constant", onesided=False),
    first_order("stft", SIGNAL, 8, win_length=5, return_complex=True),
    first_order("stft", typed("complex64", (9,)), 4, onesided=None, return_complex=None),
    # Bad input.
    Refused(RuntimeError, "no complex", "fft.rfft", COMPLEX),
    Refused(RuntimeError, "float16", "fft.fft", typed("float16", (4,))),
    Refused(RuntimeError, "'both'", "fft.fft", SIGNAL, norm="both"),
    Refused(RuntimeError, r"sizes \(0,\)", "fft.irfft", tensors([1])),
    Refused(RuntimeError, "as many sizes", "fft.fft2", REAL, (2,)),
    Refused(RuntimeError, "twice", "fft.fftn", REAL, dim=(0, -3)),
    Refused(IndexError, "-2", "fft.fft2", SIGNAL),
    Refused(RuntimeError, "int64", "fft.fftfreq", 4, dtype=DType("int64")),
    Refused(RuntimeError, "int64", "hann_window", 4, dtype=DType("int64")),
    Refused(RuntimeError, "negative", "hann_window", -1),
    Refused(RuntimeError, "n_fft=32", "stft", SIGNAL, 32, center=False),
    Refused(RuntimeError, "hop_length=0", "stft", SIGNAL, 2),
    Refused(RuntimeError, r"\(8,\), but got \(4,\)", "stft", SIGNAL, 8, window=floats((4,))),
    Refused(RuntimeError, "onesided=False", "stft", typed("complex64", (9,)), 4),
    Refused(RuntimeError, r"\(2, 3, 4\)", "stft", REAL, 4),
]
