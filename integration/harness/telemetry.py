"""Parsers for what holdfast says about itself: logfmt lines and Prometheus text."""

import re
from collections.abc import Mapping

FIELD = re.compile(r'([\w.-]+)=(?:"((?:[^"\\]|\\.)*)"|(\S*))')
ESCAPE = re.compile(r"\\(x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|.)")
SAMPLE = re.compile(r"([a-zA-Z_:][\w:]*)(?:\{(.*)\})? (\S+)")


def unescape(text: str) -> str:
    def character(match: re.Match[str]) -> str:
        code = match[1]
        if len(code) > 1:
            return chr(int(code[1:], 16))
        return {"n": "\n", "r": "\r", "t": "\t"}.get(code, code)

    return ESCAPE.sub(character, text)


def parse_fields(text: str) -> dict[str, str]:
    return {key: unescape(quoted) or bare for key, quoted, bare in FIELD.findall(text)}


def has_all(fields: Mapping[str, str], wanted: Mapping[str, object]) -> bool:
    return all(fields.get(key) == str(value) for key, value in wanted.items())


class LogLine(dict[str, str]):
    """A line's fields. `text` is the line as it was written."""

    def __init__(self, text: str) -> None:
        super().__init__(parse_fields(text))
        self.text = text

    def __bool__(self) -> bool:
        return True


class Metrics:
    """One scrape. A line that is not a valid sample is an error."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.samples: list[tuple[str, dict[str, str], float]] = []
        for line in text.split("\n"):
            if line and not line.startswith("#"):
                match = SAMPLE.fullmatch(line)
                assert match, f"not a Prometheus sample: {line!r}"
                self.samples.append((match[1], parse_fields(match[2] or ""), float(match[3])))

    def value(self, name: str, /, **labels: object) -> float:
        """The sum of the samples that have these labels.

        A name that the scrape does not know is an error, so that a misspelt one cannot pass for 0.
        """
        family = [(found, value) for sample, found, value in self.samples if sample == name]
        assert family or f"# TYPE {name} " in self.text, f"no metric is named {name}"
        return sum(value for found, value in family if has_all(found, labels))
