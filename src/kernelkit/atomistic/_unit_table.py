"""The known units. Names and values are those of metatomic, so that both convert alike."""

from __future__ import annotations

from typing import NamedTuple

BASE_DIMENSIONS = ("length", "time", "mass", "current", "temperature")
Dimension = tuple[int, ...]


class Unit(NamedTuple):
    factor: float  # its size in SI units
    dimension: Dimension


def _dimension(**powers: int) -> Dimension:
    return tuple(powers.get(base, 0) for base in BASE_DIMENSIONS)


NUMBER = _dimension()
_ELEMENTARY_CHARGE = 1.602176634e-19

# Each quantity has its dimension, and its units under all their spellings.
_QUANTITIES: dict[str, tuple[Dimension, dict[str, float]]] = {
    "length": (
        _dimension(length=1),
        {
            "angstrom A Å": 1e-10,
            "Bohr": 5.2917721054482e-11,
            "nm nanometer": 1e-9,
            "um µm micrometer": 1e-6,
            "mm millimeter": 1e-3,
            "cm centimeter": 1e-2,
            "m meter": 1.0,
        },
    ),
    "energy": (
        _dimension(length=2, time=-2, mass=1),
        {
            "eV electronvolt": _ELEMENTARY_CHARGE,
            "meV": _ELEMENTARY_CHARGE * 1e-3,
            "Hartree": 4.359744722206048e-18,
            "Ry Rydberg": 2.179872361103024e-18,
            "J joule": 1.0,
            "kJ": 1e3,
            "kcal": 4184.0,
        },
    ),
    "time": (
        _dimension(time=1),
        {
            "s second": 1.0,
            "ms millisecond": 1e-3,
            "us µs microsecond": 1e-6,
            "ns nanosecond": 1e-9,
            "ps picosecond": 1e-12,
            "fs femtosecond": 1e-15,
        },
    ),
    "mass": (
        _dimension(mass=1),
        {"u Dalton": 1.6605390689252e-27, "m_e electron_mass": 9.109383713928e-31, "g gram": 1e-3, "kg kilogram": 1.0},
    ),
    "charge": (_dimension(time=1, current=1), {"e": _ELEMENTARY_CHARGE, "C coulomb": 1.0}),
    "pressure": (
        _dimension(length=-1, time=-2, mass=1),
        {
            "Pa pascal": 1.0,
            "kPa kilopascal": 1e3,
            "MPa megapascal": 1e6,
            "GPa gigapascal": 1e9,
            "bar": 1e5,
            "atm": 101325.0,
        },
    ),
    "dipole": (_dimension(length=1, time=1, current=1), {"D Debye": 1e-21 / 299792458}),
    "temperature": (_dimension(temperature=1), {"K kelvin": 1.0}),
    # The mole is a count, so that kJ/mol converts to eV.
    "a pure number": (NUMBER, {"mol": 6.02214076e23}),
    "action": (_dimension(length=2, time=-1, mass=1), {"hbar": 1.0545718176462e-34}),
    "force": (_dimension(length=1, time=-2, mass=1), {}),
    "momentum": (_dimension(length=1, time=-1, mass=1), {}),
    "velocity": (_dimension(length=1, time=-1), {}),
}

UNITS = {
    name: Unit(factor, dimension)
    for dimension, units in _QUANTITIES.values()
    for spellings, factor in units.items()
    for name in spellings.split()
}

# The symbols whose first letter is a prefix that means something else in the other case.
PREFIXED = frozenset(("mm", "ms", "meV", "MPa", "ps"))
PREFIXES = {"m": "milli", "M": "mega", "p": "pico", "P": "peta"}


def describe(dimension: Dimension) -> str:
    for quantity, (known, _) in _QUANTITIES.items():
        if known == dimension:
            return quantity
    powers = zip(BASE_DIMENSIONS, dimension, strict=True)
    return " * ".join(base if power == 1 else f"{base}^{power}" for base, power in powers if power)
