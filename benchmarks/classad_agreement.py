"""How often Kuntur's ClassAd library agrees with HTCondor's on generated expressions.

Needs the `htcondor` package:  python benchmarks/classad_agreement.py [--count N] [--seed N]

Two libraries agree on an expression if they give it the same value of the same type, and print it
the same. Expressions are built by type, so that most mean something; now and then an operand is of
the wrong type on purpose.
"""

import argparse
import importlib
import random
import re
import sys
from dataclasses import dataclass, field

from kuntur import classad

MY = """[ Owner = "ada"; RequestCpus = 2; Prio = -3; Share = 0.25; Wanted = true; Both = "job";
  RequestMemory = ifThenElse(MemoryUsage =!= undefined, MemoryUsage, 512); Sizes = { 1, 4, 16.5 };
  Sites = "north, South,east"; Tags = { "gpu", "Big" }; Fits = TARGET.Memory >= RequestMemory;
  Loop = Pool + 1; Pool = Loop + 1; Sub = [ a = 1; b = a + RequestCpus ]; NeedGPU = Mem > 20000 ]"""
TARGET = """[ Name = "slot1_2@node7"; Memory = 4096; Cpus = 8; LoadAvg = 0.3; OpSys = "LINUX";
  Both = "slot"; Start = Cpus > 2 && TARGET.Owner != "eve"; Spare = Cpus - TARGET.RequestCpus;
  GPUs = { [ Level = 7.5; Mem = 16000 ], [ Level = 8.6; Mem = 48000 ] }; Version = "23.9.6" ]"""

# For each type, its simplest expressions and its compound ones. <type> stands for an operand.
LEAVES = {
    "int": "0 | 1 | 2 | 3 | 7 | 10 | 63 | -1 | -7 | 1024 | 86400 | 1700000000 | RequestCpus | Prio"
    ' | MY.RequestMemory | target.memory | Cpus | Spare | Sub.b | Sub["a"] | GPUs[1].Mem',
    "real": "0.0 | 0.5 | -2.5 | 1.5 | 3.75 | 1e3 | 2.5E-3 | .125 | Share | TARGET.LoadAvg"
    ' | relTime("1+02:03:04") | relTime("-5:30") | relTime("2h 5s")',
    "bool": "true | FALSE | Wanted | Fits | TARGET.Start",
    "string": r'"" | "a" | "ABC" | "abc" | "a b  c" | "42" | "-3.5x" | "1.10.2" | "1.09" | "x@y"'
    r""" | "true" | "q\"t\\n\t" | "it's" | Owner | Both | TARGET.Both | OpSys | Name | Version""",
    "items": '"" | "a,b,c" | "A, b" | "a;b c" | "1,2,3" | "1.5, 2" | "a,,b ," | Sites',
    "numerals": '"" | "1,2,3" | "1.5, 2" | "7 -3 4"',
    "separators": '" " | "," | ";" | ", " | "b"',
    "pattern": r'"^a" | "b+" | "(?i)abc" | "\\d+" | "(.)(b|o)" | "[[:upper:]]" | "c$|^x" | "x*"',
    "options": '"" | "i" | "s" | "g" | "if"',
    "replacement": r'"" | "X" | "<\\0>" | "\\2\\1"',
    "numbers": "{} | { 1, 2, 3 } | { 1, 2.5 } | { 4, undefined } | Sizes | GPUs.Mem",
    "strings": '{} | { "a", "ABC" } | Tags',
    "comparison": '"<" | "<=" | "==" | "!=" | ">" | ">=" | "is" | "isnt"',
    "instant": 'absTime(0) | absTime("2024-02-29T12:30:45-06:00") | absTime(1700000000, 3600)',
    "duration": "relTime(90) | relTime(93784) | relTime(-330) | relTime(2.5)",
    "layout": '"%Y-%m-%d" | "%H:%M:%S" | "%j %a %b"',
    "environment": """"A=1 B=2" | "B='x y' C=" | "Z='it''s'\"""",
    "odd": "undefined | error | Missing | MY.Memory | TARGET.Missing | Loop | Sub",
}
COMPOUNDS = {
    "int": "<int> + <int> | <int> - <int> | <int> * <int> | <int> / <int> | <int> % <int>"
    " | -<int> | +<int> | ~<int> | (<int> & <int>) | (<int> ^ <int>) | (<int>|<int>)"
    " | (<int> << <int>) | (<int> >> <int>) | (<int> >>> <int>) | <bool> + <int> | int(<any>)"
    " | floor(<number>) | ceiling(<number>) | round(<number>) | pow(<int>, 2)"
    " | quantize(<int>, <int>) | size(<string>) | size(<numbers>) | strcmp(<string>, <any>)"
    " | stricmp(<string>, <string>) | versioncmp(<string>, <string>) | stringListSize(<items>)"
    " | stringListSize(<items>, <separators>) | countMatches(Mem > <int>, GPUs)"
    " | countMatches(NeedGPU, TARGET.GPUs) | getYear(<instant>) | getDayOfWeek(<instant>)"
    " | getDayOfYear(<instant>) | getHours(<instant>) | getMinutes(<duration>)"
    ' | getDays(<duration>) | splitTime(<instant>).Hours | eval("Cpus * 2") | int(<duration>)',
    "real": "<real> + <number> | <number> - <real> | <real> * <number> | <number> / <real>"
    " | -<real> | real(<any>) | pow(<real>, <number>) | quantize(<number>, <real>)"
    " | quantize(<number>, <numbers>) | sum(<numbers>) | avg(<numbers>) | min(<numbers>)"
    " | max(<numbers>) | <numbers>[1] | stringListSum(<numerals>) | stringListAvg(<numerals>)"
    " | stringListMin(<numerals>) | stringListMax(<numerals>) | splitTime(<duration>).Seconds",
    "bool": "<bool> && <bool> | <bool> || <bool> | <bool> && <bool> || <any> | !<bool>"
    " | <number> < <number> | <number> <= <number> | <number> > <number> | <number> >= <number>"
    " | <number> == <number> | <number> != <bool> | <string> == <string> | <string> < <string>"
    " | <any> =?= <any> | <any> =!= <any> | <any> is <any> | <instant> < <instant>"
    " | <duration> >= <duration> | bool(<any>) | isUndefined(<any>) | isError(<any>)"
    " | isString(<any>) | isInteger(<any>) | isReal(<any>) | isBoolean(<any>) | isList(<any>)"
    " | isClassAd(<any>) | isAbsTime(<any>) | isRelTime(<any>) | member(<any>, <numbers>)"
    " | member(<string>, <strings>) | identicalMember(<any>, <numbers>)"
    " | anyCompare(<comparison>, <numbers>, <number>)"
    " | allCompare(<comparison>, <strings>, <string>)"
    " | regexp(<pattern>, <string>) | regexp(<pattern>, <string>, <options>)"
    " | regexpMember(<pattern>, <strings>) | stringList_regexpMember(<pattern>, <items>)"
    " | stringListMember(<string>, <items>) | stringListIMember(<string>, <items>, <separators>)"
    " | stringListSubsetMatch(<items>, <items>) | stringListISubsetMatch(<items>, <items>)"
    " | stringListsIntersect(<items>, <items>) | versionGE(<string>, <string>)"
    " | versionGT(<string>, <string>) | versionLE(<string>, <string>)"
    " | versionLT(<string>, <string>) | versionEQ(<string>, <string>)"
    " | version_in_range(<string>, <string>, <string>)",
    "string": "strcat(<string>, <any>) | join(<separators>, <any>, <any>) | join(<strings>)"
    " | join(<separators>, <numbers>) | string(<any>) | toUpper(<any>) | toLower(<string>)"
    " | substr(<string>, <int>) | substr(<string>, <int>, <int>) | <strings>[0]"
    " | regexps(<pattern>, <string>, <replacement>, <options>) | interval(<int>)"
    " | replace(<pattern>, <string>, <replacement>)"
    " | replaceAll(<pattern>, <string>, <replacement>)"
    " | formatTime(<instant>, <layout>) | formatTime(86400 * 365, <layout>) | string(<instant>)"
    " | string(<duration>) | listToArgs(<strings>) | unparse(Fits) | unresolved(Fits)"
    ' | mergeEnvironment(<environment>, <environment>) | envV1ToV2("B=x y;A=1")'
    " | userHome(<string>, <string>) | debug(<string>)",
    "numbers": "{ <number>, <number> } | { <int>, <int>, <int> }"
    " | evalInEachContext(Level * <number>, GPUs)",
    "strings": "{ <string>, <string> } | split(<items>) | split(<string>, <separators>)"
    " | splitUserName(<string>) | splitSlotName(<string>) | argsToList(<string>)",
    "instant": "(<instant> + <duration>) | (<instant> - <duration>)",
    "duration": "(<instant> - <instant>) | (<duration> + <duration>) | (<duration> * 2)"
    " | (<duration> / 4) | -<duration>",
}
FOR_ANY_TYPE = (
    "(<bool> ? <T> : <T>) | ifThenElse(<bool>, <T>, <T>) | Missing ?: (<T>) | [ x = <T> ].x"
)
UNIONS = {
    "number": ["int", "real"],
    "any": ["int", "real", "bool", "string"] * 4
    + ["odd", "numbers", "strings", "instant", "duration"],
}


def generate(chance: random.Random, kind: str, depth: int) -> str:
    if chance.random() < 0.02:
        kind = chance.choice(["any", "odd"])
    kind = chance.choice(UNIONS.get(kind, [kind]))
    if depth == 0 or kind not in COMPOUNDS:
        return chance.choice(LEAVES[kind].split(" | "))
    forms = FOR_ANY_TYPE.replace("<T>", f"<{kind}>") if chance.random() < 0.1 else COMPOUNDS[kind]

    def operand(slot: re.Match[str]) -> str:
        text = generate(chance, slot[1], chance.randrange(depth))
        # Some go without parentheses, to try precedence.
        return f"({text})" if " " in text and chance.random() < 0.8 else text

    return re.sub(r"<(\w+)>", operand, chance.choice(forms.split(" | ")))


def described(value) -> str:
    """A value of either library, in a form that shows its type."""
    if isinstance(value, list):
        return "{" + ",".join(map(described, value)) + "}"
    return f"{type(value).__name__} {value!r}"


@dataclass
class Outcome:
    meaningful: int = 0
    differences: list[str] = field(default_factory=list)


def htcondor_library():
    # Loading htcondor2 first gives classad2 the rest of its functions.
    importlib.import_module("htcondor2")
    return importlib.import_module("classad2")


def compare(count: int, seed: int) -> Outcome:
    def judge(library):
        my, target = library.ClassAd(MY), library.ClassAd(TARGET)

        def judgement(text):
            try:
                expr = library.ExprTree(text)
            except library.ClassAdException:
                return "Value of a syntax error", ""
            return described(expr.eval(my, target)), repr(expr)

        return judgement

    ours, theirs = judge(classad), judge(htcondor_library())
    chance, outcome = random.Random(seed), Outcome()
    for _ in range(count):
        text = generate(chance, "any", chance.randint(1, 4))
        got, wanted = ours(text), theirs(text)
        outcome.meaningful += not wanted[0].startswith("Value")
        if got != wanted:
            part = 0 if got[0] != wanted[0] else 1
            outcome.differences.append(
                f"{text}\n  Kuntur:   {got[part]}\n  HTCondor: {wanted[part]}"
            )
    return outcome


def main() -> int:
    options = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    options.add_argument("--count", type=int, default=100_000)
    options.add_argument("--seed", type=int, default=1)
    options.add_argument("--show", type=int, default=10, help="how many differences to print")
    arguments = options.parse_args()
    outcome = compare(arguments.count, arguments.seed)
    for difference in sorted(outcome.differences, key=len)[: arguments.show]:
        print(difference)
    agreement = 1 - len(outcome.differences) / arguments.count
    print(f"{agreement:.3%} of {arguments.count:,} agree ({len(outcome.differences)} differ)")
    print(f"{outcome.meaningful / arguments.count:.1%} are neither error nor undefined")
    return 0 if agreement > 0.995 else 1


if __name__ == "__main__":
    sys.exit(main())
