"""Unit expressions and their factors."""

import pytest

import kernelkit as kk
from kernelkit.atomistic import ValidationError, conversion_factor

JOULE, PASCAL = "kg*m^2/s^2", "kg/m/s^2"
SI_VALUES = [
    ("angstrom a Å", "m", 1e-10),
    ("bohr", "m", 5.2917721054482e-11),
    ("nm nanometer", "m", 1e-9),
    ("um µm micrometer", "m", 1e-6),
    ("mm millimeter", "m", 1e-3),
    ("cm centimeter", "m", 1e-2),
    ("meter", "m", 1),
    ("ev electronvolt", JOULE, 1.602176634e-19),
    ("mev", JOULE, 1.602176634e-22),
    ("hartree", JOULE, 4.359744722206048e-18),
    ("ry rydberg", JOULE, 2.179872361103024e-18),
    ("j joule", JOULE, 1),
    ("kj", JOULE, 1000),
    ("kcal", JOULE, 4184),
    ("second", "s", 1),
    ("ms millisecond", "s", 1e-3),
    ("us µs microsecond", "s", 1e-6),
    ("ns nanosecond", "s", 1e-9),
    ("ps picosecond", "s", 1e-12),
    ("fs femtosecond", "s", 1e-15),
    ("u dalton", "kg", 1.6605390689252e-27),
    ("m_e electron_mass", "kg", 9.109383713928e-31),
    ("g gram", "kg", 1e-3),
    ("kilogram", "kg", 1),
    ("e", "C", 1.602176634e-19),
    ("c coulomb", "C", 1),
    ("pa pascal", PASCAL, 1),
    ("kpa kilopascal", PASCAL, 1e3),
    ("MPa megapascal", PASCAL, 1e6),
    ("gpa gigapascal", PASCAL, 1e9),
    ("bar", PASCAL, 1e5),
    ("atm", PASCAL, 101325),
    ("d debye", "C*m", 1e-21 / 299792458),
    ("k kelvin", "K", 1),
    ("mol", "1", 6.02214076e23),
    ("hbar", "J*s", 1.0545718176462e-34),
]


def close_to(value):
    return pytest.approx(value, rel=1e-15, abs=0)


@pytest.mark.parametrize(("names", "si", "value"), SI_VALUES)
def test_every_name(names, si, value):
    for name in names.split():
        assert conversion_factor(name, si) == close_to(value)


@pytest.mark.parametrize(
    ("source", "target", "factor"),
    [
        ("kJ/mol", "eV", 0.010364269656262174),
        ("eV/A^3", "GPa", 160.2176634),
        ("Hartree", "eV", 27.211386245981465),
        ("Bohr", "A", 0.52917721054482),
        ("kcal/mol", "eV", 0.043364104241800934),
        ("Hartree/Bohr", "eV/A", 51.42206751111919),
        ("(eV*u)^(1/2)", "u*A/fs", 0.09822694743376074),
        ("e*A", "debye", 4.803204712570264),
    ],
)
def test_known_factors(source, target, factor):
    assert conversion_factor(source, target) == close_to(factor)
    assert conversion_factor(target, source) == close_to(1 / factor)
    assert conversion_factor(source, source) == 1


@pytest.mark.parametrize(
    ("spelling", "plain"),
    [
        ("eV/Å³", "eV/A^3"),
        ("eV*Å⁻¹", "eV/A"),
        ("m¹⁰", "m^10"),
        ("(m/s)²", "m^2/s^2"),
        ("\N{ANGSTROM SIGN}", "A"),
        ("A\N{COMBINING RING ABOVE}", "A"),
        ("\N{GREEK SMALL LETTER MU}m", "\N{MICRO SIGN}m"),
        (" kJ /\tmol\n", "kJ/mol"),
        ("s ^ - 1", "1/s"),
        ("KCAL/MOL", "kcal/mol"),
        ("mEV", "meV"),
        ("MPA", "MPa"),
        ("MOL*METER", "mol*M"),
        ("m^2^3", "m^6"),
        ("m/s*kg", "(m*kg)/s"),
        ("m/s/s", "m/s^2"),
        ("1e-3*eV", "meV"),
        (".5*2.*e", "e"),
        ("(m^3)^(1/3)", "m"),
        ("(" * 100 + "m" + ")" * 100, "m"),
        ("m" + " " * 999, "m"),
    ],
    ids=lambda text: ascii(text[:20]),
)
def test_spellings(spelling, plain):
    assert conversion_factor(spelling, plain) == close_to(1)


def test_an_empty_unit_stands_for_any():
    assert conversion_factor("", "eV") == conversion_factor("nm", "") == conversion_factor("", "") == 1


@pytest.mark.parametrize(
    ("text", "position", "problem"),
    [
        ("kJ/mole", 3, "unknown name 'mole'; the nearest is 'mol'"),
        ("eV / angstroem", 5, "the nearest is 'angstrom'"),
        ("hartee", 0, "the nearest is 'Hartree'"),
        ("nan", 0, "unknown name"),
        ("\N{FULLWIDTH LATIN CAPITAL LETTER M}eV", 0, "prefix mega"),
        ("MeV", 0, "prefix mega, but the known unit is 'meV', with milli"),
        ("1/mPa", 2, "prefix milli, but the known unit is 'MPa', with mega"),
        ("Mm", 0, "prefix mega"),
        ("Ms", 0, "prefix mega"),
        ("Ps", 0, "prefix peta"),
        ("m s", 2, "expected '*', '/' or '^' before 's'"),
        ("2m", 1, "before 'm'"),
        ("m2", 1, "before '2'"),
        ("m-1", 1, "before '-1'"),
        ("m(s)", 1, "before '('"),
        ("m·s", 1, "before '·'"),
        ("(m/s", 0, "never closed"),
        ("m/s)", 3, "closes nothing"),
        ("m/", 2, "got the end"),
        ("  ", 2, "got the end"),
        ("m**2", 2, "got '*'"),
        ("()", 1, "got ')'"),
        ("²", 0, "got '²'"),
        ("m^s", 1, "must be a pure number, not time"),
        ("m^0.5", 1, "not a whole dimension"),
        ("m/0", 1, "division by zero"),
        ("0^-1", 1, "no finite value"),
        ("(-1)^0.5", 4, "no finite value"),
        ("mol^100", 3, "no finite value"),
        ("m^9^1e308", 3, "no finite value"),
        ("1e999", 0, "not finite"),
        ("1e200*1e200", 5, "not finite"),
        ("u^12/u^11", 1, "too small"),
        ("1e-160*1e-160*1e300*m", 6, "too small"),
        ("1e-320*1e300*m", 0, "too small"),
        ("10^(1e-400^0.001)*m", 4, "too small"),
        ("m^1e300", 1, "100,000 at most"),
        ("(" * 101 + "m" + ")" * 101, 100, "100 deep"),
    ],
    ids=lambda value: ascii(str(value)[:12]),
)
def test_bad_text_is_located(text, position, problem):
    for units in ((text, "m"), ("m", text)):
        with pytest.raises(ValidationError) as caught:
            conversion_factor(*units)
        assert f"{text!r}, at position {position}: " in str(caught.value)
        assert problem in str(caught.value)


@pytest.mark.parametrize(
    ("source", "target", "problem"),
    [
        ("eV", "nm", "'eV' is energy, and cannot be converted to 'nm', which is length"),
        ("K*m^2", "mol", r"length\^2 \* temperature.*a pure number"),
        ("0*m", "m", "negative or zero"),
        ("m", "-1*m", "negative or zero"),
        ("1e200", "1e-200", "out of the range"),
        ("m" + " " * 1000, "m", "may have 1000 characters.*has 1001"),
    ],
    ids=lambda text: text[:12],
)
def test_factors_that_do_not_exist(source, target, problem):
    with pytest.raises(ValidationError, match=problem):
        conversion_factor(source, target)


def test_a_unit_is_text():
    with pytest.raises(kk.ArgumentError, match="from_unit must be text, not NoneType"):
        conversion_factor(None, "m")
    with pytest.raises(kk.ArgumentError, match="to_unit must be text, not list"):
        conversion_factor("m", ["m"])
