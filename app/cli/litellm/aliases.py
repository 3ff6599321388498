"""LiteLLM's groups of deployments and its fallbacks, as aliases."""

from collections import defaultdict
from typing import NamedTuple, TypeAlias

from adapters import JsonObject
from adapters.toolkit import without_none
from app.cli.litellm.deployments import Deployment
from app.cli.litellm.report import Report, Section


class Member(NamedTuple):
    target: str
    deployment: Deployment


Groups: TypeAlias = dict[str, list[Member]]
"""By `model_name`."""
_Fallbacks: TypeAlias = dict[str, list[str]]
"""By `model_name`. Those of `*` are for any model without its own."""


def aliases_of(groups: Groups, litellm: Section, router: Section) -> JsonObject:
    report, groups, fallbacks = router.report, dict(groups), _fallbacks(litellm, router)
    for name, meant in _other_names(litellm, router).items():
        if "*" not in name and (members := _members(meant, groups)):
            groups[name] = members
            if meant in fallbacks:
                fallbacks.setdefault(name, fallbacks[meant])
        else:
            report.note(name, "The alias was not carried over, as its model was not.")
    for name in fallbacks:
        if members := _members(name, groups):
            groups[name] = members
        elif name != "*" and name not in groups:
            report.note(name, "Its fallbacks were left out, as no alias has this name. Add one.")
    return {
        name: _alias(name, group, _spares(name, groups, fallbacks, report), report)
        for name, group in groups.items()
    }


def _alias(name: str, group: list[Member], spares: list[Member], report: Report) -> object:
    group = sorted(group, key=lambda member: member.deployment.order)
    first = group[0].deployment
    weights = _weights([member for member in group if member.deployment.order == first.order])
    is_balanced = len(weights) > 1
    # A target with the weight 0 is asked only after the others have failed.
    for member in group + spares:
        weights.setdefault(member.target, 0)
    if any(member.deployment.params != first.params for member in group + spares):
        report.note(name, "Its targets differ in their parameters. The first one's apply to all.")
    embedders = [member.target for member in group + spares if member.deployment.embeds]
    if first.embeds and len({target.partition("/")[2] for target in embedders}) > 1:
        report.note(name, "Embeddings go only to the targets that have the first one's model name.")
    is_uneven = is_balanced and len(set(weights.values())) > 1
    settings = without_none(
        {
            "balance": is_balanced or None,
            "weights": list(weights.values()) if is_uneven else None,
            "params": first.params or None,
            "description": first.description,
        }
    )
    return {"targets": list(weights), **settings} if settings else list(weights)


def _weights(peers: list[Member]) -> dict[str, float]:
    """As in LiteLLM, the first measure that any of them has decides for all."""
    measures = zip(*[member.deployment.shares for member in peers], strict=True)
    given = next(filter(any, measures), [1] * len(peers))
    weights: defaultdict[str, float] = defaultdict(float)
    for member, weight in zip(peers, given, strict=True):
        weights[member.target] += weight
    return weights


def _spares(name: str, groups: Groups, fallbacks: _Fallbacks, report: Report) -> list[Member]:
    """The members of its fallbacks, and of theirs."""
    names = [name]
    for current in names:
        listed = fallbacks.get(current, fallbacks.get("*", []) if current == name else [])
        names += [other for other in dict.fromkeys(listed) if other not in names]
    spares = []
    for other in names[1:]:
        if members := _members(other, groups):
            spares += members
        else:
            report.note(name, f"Its fallback {other!r} is no model that was carried over.")
    return spares


def _members(name: str, groups: Groups) -> list[Member]:
    """Those that serve one name, which may be through a wildcard."""
    if "*" in name:
        return []
    if name in groups:
        return groups[name]
    for pattern in sorted(groups, key=len, reverse=True):
        start, star, end = pattern.partition("*")
        if star and name.startswith(start) and name.endswith(end):
            text = name.removeprefix(start).removesuffix(end)
            return [
                Member(one.target.replace("*", text), one.deployment) for one in groups[pattern]
            ]
    return []


def _other_names(litellm: Section, router: Section) -> dict[str, str]:
    given = litellm.mapping("model_alias_map") | router.mapping("model_group_alias")
    return {name: _model_in(meant, name, router) for name, meant in given.items()}


def _fallbacks(litellm: Section, router: Section) -> _Fallbacks:
    """Weir also moves on when the prompt is too long, so one list serves both."""
    fallbacks: _Fallbacks = {}
    for key in ("fallbacks", "default_fallbacks", "context_window_fallbacks"):
        # A model that has only a larger one for long prompts keeps the default fallbacks.
        usual = fallbacks.get("*", []) if key == "context_window_fallbacks" else []
        for entry in _listed(router.take(key)) + _listed(litellm.take(key)):
            by_name = entry if isinstance(entry, dict) else {"*": entry}
            for name, others in by_name.items():
                models = [_model_in(one, key, router) for one in _listed(others)]
                fallbacks[str(name)] = fallbacks.get(str(name), usual) + models
    return fallbacks


def _model_in(given: object, place: str, router: Section) -> str:
    """In place of a name there can be a mapping with further settings, and a key among them."""
    if not isinstance(given, dict):
        return str(given)
    fields = Section(given, place, router.report)
    model = str(fields.take("model"))
    fields.report_rest()
    return model


def _listed(value: object) -> list[object]:
    if isinstance(value, list):
        return value
    return [value] if value else []
