"""Equality as the language's `==` sees it: the answer may be unknown."""

from engine.values.convert import has_known_length
from engine.values.paths import children
from engine.values.types import BOOL, STRING, CollectionType, SetType, conforms, has_dynamic
from engine.values.value import FALSE, TRUE, Unknown, Value, boolean

UNDECIDED = Value(BOOL, Unknown(not_null=True))


def equals(a: Value, b: Value) -> Value:
    """Marks are ignored: the caller puts them on the result."""
    if not a.is_known or not b.is_known:
        known, other = (a, b) if a.is_known else (b, a)
        return FALSE if known.is_known and _rules_out(other, known) else UNDECIDED
    if a.raw is None or b.raw is None:
        return boolean(a.raw is b.raw)
    if a.wholly_known and b.wholly_known:
        return boolean(a == b)
    if _holds_untyped_unknown(a) or _holds_untyped_unknown(b):
        return UNDECIDED if conforms(a.type, b.type) or conforms(b.type, a.type) else FALSE
    if a.type != b.type:
        return FALSE
    if isinstance(a.type, SetType):
        return UNDECIDED
    if len(a.raw) != len(b.raw):
        return FALSE
    for (left_step, left), (right_step, right) in zip(children(a), children(b), strict=True):
        outcome = equals(left, right) if left_step == right_step else FALSE
        if outcome.raw is not True:
            return outcome
    return TRUE


def _rules_out(unknown: Value, known: Value) -> bool:
    """Whether what is known about `unknown` shows that it cannot turn out to be `known`."""
    facts: Unknown = unknown.raw
    if known.is_null:
        return facts.not_null
    if not conforms(known.type, unknown.type):
        return True
    if unknown.type is STRING:
        return not known.raw.startswith(facts.prefix)
    if isinstance(unknown.type, CollectionType) and has_known_length(known):
        too_long = facts.max_length is not None and len(known.raw) > facts.max_length
        return too_long or len(known.raw) < facts.min_length
    return False


def _holds_untyped_unknown(value: Value) -> bool:
    if not value.is_known:
        return has_dynamic(value.type)
    return any(not child.wholly_known and _holds_untyped_unknown(child) for _, child in children(value))
