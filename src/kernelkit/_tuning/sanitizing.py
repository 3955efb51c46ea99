"""The tuner's one question to the sanitizer."""


def is_on() -> bool:
    return False
