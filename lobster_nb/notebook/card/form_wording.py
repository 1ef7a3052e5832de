"""What to tell the person at a form about a rule of the schema that their answer breaks.

The validator's own message quotes the value, which may be a password. These never do.
"""

from __future__ import annotations

from lobster_nb.language import js
from lobster_nb.language.schema import Violation
from lobster_nb.phrases import counted

_WITH_THE_RULE = {
    "minimum": "Enter {} or more.",
    "maximum": "Enter {} or less.",
    "exclusiveMinimum": "Enter more than {}.",
    "exclusiveMaximum": "Enter less than {}.",
    "const": "This must be {}.",
    "enum": "This must be one of {}.",
    "contains": "Add an item that fits {}.",
    "not": "This must not fit {}.",
    "propertyNames": "Each name must fit {}.",
}
_WITH_A_COUNT = {
    "minLength": ("Enter at least {}.", "character"),
    "maxLength": ("Enter at most {}.", "character"),
    "minItems": ("This needs at least {}.", "item"),
    "maxItems": ("This takes at most {}.", "item"),
    "minProperties": ("Fill in at least {}.", "field"),
    "maxProperties": ("Fill in at most {}.", "field"),
}
_TYPES = {
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "array": "a list, in [ ]",
    "object": "an object, in { }",
    "null": "null",
}


def advice_for(violation: Violation) -> str:
    keyword, rule = violation.keyword, violation.rule
    if names := ", ".join(filter(None, violation.names)):
        if keyword == "additionalProperties":
            return f"Remove {names}."
        if keyword in ("required", "dependencies"):
            return f"Add {names}."
    if rule is js.UNDEFINED or rule is False:
        return "This is not allowed here."
    if keyword in _WITH_THE_RULE:
        return _WITH_THE_RULE[keyword].format(js.stringify(rule))
    if keyword in _WITH_A_COUNT:
        sentence, noun = _WITH_A_COUNT[keyword]
        return sentence.format(counted(int(rule), noun))
    return _other_advice(violation)


def _other_advice(violation: Violation) -> str:
    rule = violation.rule
    match violation.keyword:
        case "type":
            return f"Enter {' or '.join(_TYPES[name] for name in js.as_items(rule))}."
        case "pattern":
            return f"This must match the pattern {rule}"
        case "uniqueItems":
            return "Two items are the same. Change or remove one."
        case "multipleOf":
            return f"{violation.message}."  # it is ours, and explains Lobster's division
        case "anyOf" | "oneOf":
            how_many = "at least" if violation.keyword == "anyOf" else "exactly"
            if all(isinstance(each, dict) and each.keys() == {"required"} for each in rule):
                options = "; ".join(" and ".join(each["required"]) for each in rule)
                return f"Fill in {how_many} one of these: {options}."
            return f"This must fit {how_many} one of {js.stringify(rule)}."
    return f"This breaks the rule {violation.keyword}: {js.stringify(rule)}."
