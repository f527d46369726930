"""Where mergeform differs from OpenTofu on purpose. docs/compatibility.md explains each example."""

import re

# Each example, with the outcome in mergeform as JSON, "unknown" or "error".
DIFFERENCES = {
    "tostring(1 / 0)": "error",
    "tostring(log(0, 2))": "error",
    'tostring(yamldecode(".inf"))': "error",
    "tostring(-0)": '"0"',
    'length(tostring(length("a") / length("abc")))': "157",
    "tostring(pow(2, 64))": '"18446744073709551616"',
    "pow(2, 0.5) * 2": "2.8284271247461902",
    'endswith(jsonencode(1e300), "000")': "false",
    "length(tostring(1e5000))": "error",
    'csvdecode("\\ufeffa\\n1")[0].a': '"1"',
    'jsondecode("\\ufeff1")': "1",
    'jsondecode("{\\"a\\": 1, \\"a\\": true}").a': "true",
    'yamldecode("\\"\\\\/\\"")': '"/"',
    'length(urldecode("%ff"))': "error",
    'textencodebase64("a", "utf8")': '"YQ=="',
    'cidrsubnet("10.0.0.0/16", -1, 0)': "error",
    'cidrhost("::ffff:10.0.0.0/120", 1)': '"10.0.0.1"',
    'regex("(?P<a>x)|(?P<a>y)", "y")': "error",
    'bcrypt("a", 17)': "error",
    'matchkeys(["a"], ["k"], [unknown.string])': "unknown",
    "provider::terraform::encode_expr([unknown.string])": "unknown",
    'provider::terraform::encode_expr({ "for" = 1 })': '"{\\n  \\"for\\" = 1\\n}"',
    'nonsensitive(templatestring("$${a}", sensitive({ a = 1 })))': "1",
    "length(flatten([sensitive(unknown.any)]))": "unknown",
    "{ for key in [unknown.string, []] : key => 1 }": "error",
    "abs(sensitive(unknown.number))": "unknown",
}

# Derived and generated cases that are only further examples of the above.
FURTHER_EXAMPLES = re.compile(
    r"matchkeys\(.*, \[(sensitive\()?unknown[^,]*$"
    r"|provider::terraform::encode_\w+\(\{.*unknown"
    r"|.*templatestring\(.*, (sensitive\(\{|\[for )"
    r"|.*flatten\(\[\[for x in sensitive\(unknown"
    r"|\{ for x in \[unknown\.\w+, \["
)


def only_more_sensitive(theirs, ours):
    """OpenTofu often forgets that an unknown is sensitive until it is known. We remember."""

    def agree(a, b):
        if a == b:
            return True
        if isinstance(b, tuple) and b[0] == "sensitive":
            return repr(("unknown",)) in repr(b) and agree(a, b[1])
        if isinstance(a, dict) and isinstance(b, dict):
            return a.keys() == b.keys() and all(agree(a[key], b[key]) for key in a)
        return isinstance(a, list) and isinstance(b, list) and len(a) == len(b) and all(map(agree, a, b))

    return theirs.type == ours.type and agree(theirs.value, ours.value)
