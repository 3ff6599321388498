"""Reads YAML as people mean it. By its old rules, `off` is false, 010 is 8 and 12:30 is 750."""

import re
from typing import Final

import yaml

from app.config.problems import SetupError

_TAG: Final = "tag:yaml.org,2002:"
_INTEGER: Final = re.compile(r"[-+]?(0|[1-9][0-9_]{0,99})")
_FLOAT: Final = re.compile(r"[-+]?(\d+\.\d*|\.\d+|\d+(?=[eE]))([eE][-+]?\d+)?$", re.ASCII)
# By the parser's words, which do not say what to do.
_HINTS: Final = {
    r"'\t'": ". Indent with spaces, not tabs.",
    "but got '{'": ". Put a value with ${VARIABLE} in quotes.",
    "expected alphabetic": ". Put a name that begins with * in quotes.",
    "undefined alias": ". Put a name that begins with * in quotes.",
    "mapping values": ". Check the indentation, and put a value with `: ` in quotes.",
    "another document": ". Remove this `---`.",
}


class _Float(float):
    """Where text is wanted, it is the text that was written: version 2.10 is not 2.1."""

    text: str

    def __str__(self) -> str:
        return self.text


class _Loader(yaml.SafeLoader):
    """What is not plainly a number or a truth value stays text, for the schema to judge."""

    def construct_word(self, node: yaml.ScalarNode) -> bool | int | float | str:
        word = self.construct_scalar(node)
        if word.lower() in ("true", "false"):
            return word.lower() == "true"
        if _INTEGER.fullmatch(word):
            return int(word.replace("_", ""))
        if _FLOAT.match(word):
            number = _Float(word)
            number.text = word
            return float(word) if repr(number) == word else number
        return word

    def construct_section(self, node: yaml.MappingNode) -> dict[object, object]:
        seen = set()
        for key, value in node.value:
            name = str(key.value).strip()
            if name in seen:
                raise _fault(key, f"`{name}` stands twice; keep one")
            seen.add(name)
            # In {name:secret} the secret is part of the key, which later errors would quote.
            if node.flow_style and ":" in name and value.tag == f"{_TAG}null":
                raise _fault(key, "put a space after each colon")
            if isinstance(key, yaml.ScalarNode) and key.tag != f"{_TAG}merge":
                key.tag = f"{_TAG}str"
        return dict(self.construct_mapping(node, deep=True).items())


# By the old rules, a number with an exponent needs a point and a sign.
_Loader.add_implicit_resolver(f"{_TAG}float", _FLOAT, "-+.0123456789")
for _kind in ("bool", "int", "float", "timestamp"):
    _Loader.add_constructor(_TAG + _kind, _Loader.construct_word)
_Loader.add_constructor(f"{_TAG}map", _Loader.construct_section)


def parse_yaml(content: bytes, loader: type[yaml.SafeLoader] = _Loader) -> object:
    try:
        return yaml.load(content, loader)
    except yaml.MarkedYAMLError as error:
        # The error's own text quotes the line, which may hold a secret.
        line = f"line {error.problem_mark.line + 1}" if error.problem_mark else "the end"
        problem = str(error.problem)
        hint = next((hint for sign, hint in _HINTS.items() if sign in problem), "")
        raise SetupError(f"{line}: not valid YAML: {problem}{hint}") from None
    except (yaml.YAMLError, RecursionError):
        raise SetupError("is not YAML text. Save it as UTF-8.") from None
    except ValueError:
        raise SetupError("has a value that does not fit its type. Put it in quotes.") from None


def _fault(key: yaml.Node, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
