"""Rewrites a JSON Schema in the few keywords that a provider reads.

References and `allOf` are written out. A constraint that the provider has no keyword for moves
into the description, where the model still sees it.
"""

from collections.abc import Collection
from typing import Any, Final
from urllib.parse import unquote

import msgspec

from adapters.contract.failures import invalid_request
from adapters.contract.messages import JsonObject

_MAX_INLINED_BYTES: Final = 2**20
_NO_CONSTRAINT: Final = frozenset(
    {"definitions", "discriminator", "examples", "title", "allOf", "deprecated"}
)
_JSON_TYPES: Final = {str: "string", bool: "boolean", int: "integer", float: "number"}


class SchemaSubset:
    """One for each schema. `owner` and `param` say in an error whose schema it is."""

    def __init__(
        self, root: JsonObject, keywords: Collection[str], *, owner: str, param: str
    ) -> None:
        self.weakened = False
        """Whether the provider can no longer enforce all that the schema said."""
        self._root = root
        self._keywords = keywords
        self._owner = owner
        self._param = param
        self._inlined_bytes = 0
        self._names: dict[str, str] = {}
        self._definitions: JsonObject = {}

    def rewrite(self) -> JsonObject:
        try:
            schema = self._schema(self._root, {"#": 0}, 0)
        except RecursionError:
            raise self._refusal("is nested too deeply. Flatten it.") from None
        except (TypeError, AttributeError):
            raise self._refusal("is not valid JSON Schema. Correct it.") from None
        return schema | {"$defs": self._definitions} if self._definitions else schema

    def rewrite_as_object(self) -> JsonObject:
        """For a tool's parameters, whose root must be an object and cannot be a union."""
        schema = self.rewrite()
        properties = schema.get("properties", {})
        if variants := schema.pop("anyOf", None):
            for variant in variants:
                for name, shape in variant.get("properties", {}).items():
                    known = properties.setdefault(name, shape)
                    if known != shape:
                        properties[name] = {"anyOf": [*known.get("anyOf", [known]), shape]}
            self._describe(schema, {"anyOf": variants})
        return schema | {"type": "object", "properties": properties}

    def _schema(self, node: Any, enclosing: dict[str, int], depth: int) -> JsonObject:
        """`enclosing` has the references being written out, each with its depth in properties."""
        if isinstance(node, bool):
            return {}
        schema: JsonObject = {}
        if "$ref" in node:
            schema = self._reference(node["$ref"], enclosing, depth)
        for member in node.get("allOf", ()):
            schema = _merged(schema, self._schema(member, enclosing, depth))
        schema = _merged(schema, self._own_keywords(node, enclosing, depth))
        if "$ref" in schema and len(schema) > 1:
            # A reference may have no siblings.
            schema["anyOf"] = [{"$ref": schema.pop("$ref")}]
        if self._names and "required" in schema:
            self._open_cycles(schema)
        return schema

    def _own_keywords(self, node: JsonObject, enclosing: dict[str, int], depth: int) -> JsonObject:
        kept: JsonObject = {}
        lost: JsonObject = {}
        for keyword, value in _modernised(node).items():
            if keyword in _NO_CONSTRAINT or keyword.startswith("$"):
                continue
            if keyword == "properties":
                allowed = {name: shape for name, shape in value.items() if shape is not False}
                value = {n: self._schema(s, enclosing, depth + 1) for n, s in allowed.items()}
            elif keyword in ("anyOf", "prefixItems"):
                value = [self._schema(member, enclosing, depth) for member in value]
            elif keyword in ("items", "additionalProperties") and isinstance(value, dict):
                value = self._schema(value, enclosing, depth)
            if keyword in self._keywords:
                kept[keyword] = value
            elif keyword != "additionalProperties" or isinstance(value, dict):
                lost[keyword] = value
        if lost:
            self._describe(kept, lost)
        return kept

    def _reference(self, reference: str, enclosing: dict[str, int], depth: int) -> JsonObject:
        target = self._resolve(reference)
        if reference not in enclosing:
            return self._schema(target, enclosing | {reference: depth}, depth)
        # A cycle can be kept only if it passes through a property, which can be left out.
        if "$ref" in self._keywords and depth > enclosing[reference]:
            if reference not in self._names:
                name = self._names[reference] = f"shape{len(self._names) + 1}"
                self._definitions[name] = self._schema(target, {reference: 0}, 0)
            return {"$ref": f"#/$defs/{self._names[reference]}"}
        self.weakened = True
        cut = {"description": "Recursive: has the same shape as the value that encloses it."}
        return cut | {"type": "object"} if target.get("type") == "object" else cut

    def _resolve(self, reference: str) -> Any:
        document, _, pointer = reference.partition("#")
        start, *steps = unquote(pointer).split("/")
        target: Any = None if document or start else self._root
        try:
            for step in steps:
                key = step.replace("~1", "/").replace("~0", "~")
                target = target[int(key) if isinstance(target, list) else key]
        except (LookupError, TypeError, ValueError):
            target = None
        if target is None:
            raise self._refusal(f"refers to {reference!r}, which is not in it. Put it in `$defs`.")
        self._inlined_bytes += len(msgspec.json.encode(target))
        if self._inlined_bytes > _MAX_INLINED_BYTES:
            raise self._refusal("exceeds 1 MiB once its references are written out. Simplify it.")
        return target

    def _open_cycles(self, schema: JsonObject) -> None:
        properties = schema.get("properties", {})
        required = [name for name in schema["required"] if not _recurs(properties.get(name))]
        if required != schema["required"]:
            self.weakened = True
            schema["required"] = required

    def _describe(self, schema: JsonObject, constraints: JsonObject) -> None:
        self.weakened = True
        words = f"JSON Schema: {msgspec.json.encode(constraints).decode()}"
        schema["description"] = f"{schema.get('description') or ''}\n{words}".lstrip()

    def _refusal(self, problem: str) -> Exception:
        return invalid_request(f"The schema of {self._owner} {problem}", self._param)


def _modernised(node: JsonObject) -> JsonObject:
    """The same constraints, in the spelling that providers know best."""
    node = {
        keyword: value for keyword, value in node.items() if value is not None or keyword == "const"
    }
    if "const" in node:
        node["enum"] = [node.pop("const")]
        if json_type := _JSON_TYPES.get(type(node["enum"][0])):
            node.setdefault("type", json_type)
    if "oneOf" in node and "anyOf" not in node:
        node["anyOf"] = node.pop("oneOf")
    if isinstance(node.get("items"), list):
        node["prefixItems"] = node.pop("items")
    if isinstance(node.get("required"), bool):
        # Draft 3's form, which is an error to a provider.
        del node["required"]
    return node


def _merged(first: JsonObject, second: JsonObject) -> JsonObject:
    both = first | second
    if "properties" in first and "properties" in second:
        both["properties"] = first["properties"] | {
            name: _merged(first["properties"].get(name, {}), shape)
            for name, shape in second["properties"].items()
        }
    if "required" in first and "required" in second:
        both["required"] = list(dict.fromkeys(first["required"] + second["required"]))
    if "description" in first and "description" in second:
        both["description"] = f"{second['description']}\n{first['description']}"
    return both


def _recurs(schema: Any) -> bool:
    """Whether a reference is reached from here without passing through a property."""
    if not isinstance(schema, dict):
        return False
    inner = [schema.get("items"), schema.get("additionalProperties")]
    inner += [*schema.get("anyOf", ()), *schema.get("prefixItems", ())]
    return "$ref" in schema or any(map(_recurs, inner))
