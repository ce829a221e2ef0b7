"""From text to a syntax tree."""

import re
from typing import NoReturn

from kuntur.classad import _tree as tree
from kuntur.classad._errors import error_at
from kuntur.classad._limits import MAX_NESTING, MAX_TEXT, MAX_TOKENS
from kuntur.classad._memo import Memo
from kuntur.classad._strings import unquote, unquote_old
from kuntur.classad._times import AbsTime, RelTime
from kuntur.classad._tree import Node
from kuntur.classad._values import KEYWORDS, MAX_INTEGER, MIN_INTEGER

# Escapes are taken 200 at a time, as `re` holds memory for each turn of a loop until it ends.
_TOKEN = r"""(?asx) (?>(?: \s++ | //[^\n]*+ | /\*.*?\*/ )*) (?:
      (?P<name>     [A-Za-z_]\w*+ )
    | (?P<number>   (?: \d++(?:\.\d++)? | \.\d++ ) (?:[eE][-+]?\d++)? )
    | (?P<string>   "[^"\\]*+ (?>(?:(?>(?: (?:{0}) [^"\\]*+ ){{1,200}}))*)" )
    | (?P<quoted>   '[^'\\]*+ (?>(?:(?>(?: (?:{0}) [^'\\]*+ ){{1,200}}))*)' )
    | (?P<elvis>    \?\s*+: )
    | (?P<symbol>   =[?!]= | [=!<>]= | >>> | << | >> | && | \|\| | /\* | . )
    | (?P<end>      \Z ) )"""
_NEW_ESCAPE = r"\\."
# A backslash before the last quotation mark of the text is the end of a Windows path.
_OLD_ESCAPE = r"""\\["'](?!\s*+\Z) | \\"""
# Compiled on first use, as most commands read only literals.
_LEXERS = Memo(lambda escape: re.compile(_TOKEN.format(escape)), 1000)

PRECEDENCE = {
    operator: level
    for level, operators in enumerate(
        ["||", "&&", "|", "^", "&", "== != =?= =!=", "< <= > >=", "<< >> >>>", "+ -", "* / %"], 1
    )
    for operator in operators.split()
}
_WORD_OPERATORS = {"is": "=?=", "isnt": "=!="}
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_ABSOLUTE_EXAMPLE = 'write it like absTime("2030-01-31T12:00:00Z")'
_RELATIVE_EXAMPLE = 'write it like relTime("1+02:30:00")'
_TOO_LONG = f"the expression is longer than {MAX_TEXT:,} characters"
_TOO_DEEP = f"the expression is nested more than {MAX_NESTING} deep"


def parse(text: str, *, old: bool = False) -> Node:
    if len(text) > MAX_TEXT:
        raise error_at(text, 0, _TOO_LONG)
    parser = Parser(text, old=old)
    node = parser.whole_expression()
    if parser.kind != "end":
        parser.unexpected("an operator")
    return node


def parse_ad(text: str) -> tree.Record:
    """One ad, each of whose attributes is held to the limits by itself."""
    parser = Parser(text)
    record = tree.Record(tuple(parser.attributes(outermost=True)))
    if parser.kind != "end":
        parser.unexpected("nothing after the ad")
    return record


class Parser:
    """Recursive descent with one token in hand. A symbol's `kind` is the symbol itself."""

    def __init__(self, text: str, offset: int = 0, *, old: bool = False) -> None:
        self.text = text
        self.kind = self.token = self.previous = ""
        self.start = self.end = self.consumed = offset
        self._match = _LEXERS[_OLD_ESCAPE if old else _NEW_ESCAPE].match
        self._unquote = unquote_old if old else unquote
        self._open: list[int] = []
        self._tokens = self._depth = 0
        self.advance()

    def advance(self) -> str:
        """Move on to the next token, and return the one that was in hand."""
        match = self._match(self.text, self.end)
        assert match is not None
        kind = match.lastgroup or ""
        self.previous, self.consumed = self.token, self.end
        self.token = token = match[kind]
        self.start, self.end = match.span(kind)
        if kind == "symbol":
            kind = token
        elif kind == "name":
            word = token.lower()
            kind = "keyword" if word in KEYWORDS else _WORD_OPERATORS.get(word, kind)
        self.kind = kind
        self._tokens += 1
        if self._tokens > MAX_TOKENS + 1:
            self._fail(f"the expression has more than {MAX_TOKENS:,} parts")
        return self.previous

    def whole_expression(self) -> Node:
        """An expression that is held to the limits by itself."""
        start, self._tokens = self.start, 1
        try:
            node = self._expression()
        except RecursionError:
            raise error_at(self.text, start, _TOO_DEEP) from None
        if self.consumed - start > MAX_TEXT:
            self._fail(_TOO_LONG, at=start)
        if self._tokens > MAX_NESTING and sum(1 for _ in tree.levels(node)) > MAX_NESTING:
            self._fail(_TOO_DEEP, at=start)
        return node

    def attributes(self, *, outermost: bool = False) -> list[tuple[str, Node]]:
        """`[ name = value; ... ]`. A name given twice keeps its last value."""
        found = {}
        self._enter("[")
        while self.kind != "]":
            if self.kind == ";":
                self.advance()
                continue
            name = self._name()
            self._expect("=")
            value = self.whole_expression() if outermost else self._expression()
            found[name.lower()] = name, value
            if self.kind not in (";", "]"):
                self.unexpected("';' or ']'")
        self._leave()
        return list(found.values())

    def unexpected(self, wanted: str) -> NoReturn:
        from kuntur.classad._mistakes import explain

        raise explain(self, wanted, self._open[-1] if self._open else None)

    def _expression(self) -> Node:
        arms = []
        node = self._chain(self._operand(), 1)
        while self.kind == "?":
            self.advance()
            self._descend()
            arms.append((node, self._expression()))
            self._depth -= 1
            self._expect(":")
            node = self._chain(self._operand(), 1)
        return tree.Conditional(tuple(arms), node) if arms else node

    def _chain(self, node: Node, lowest: int) -> Node:
        while (level := PRECEDENCE.get(self.kind, 0)) >= lowest:
            operands, operators = [node], []
            while PRECEDENCE.get(self.kind) == level:
                operators.append(self.kind)
                self.advance()
                operands.append(self._chain(self._operand(), level + 1))
            node = tree.Chain(tuple(operands), tuple(operators))
        return node

    def _operand(self) -> Node:
        """All that binds tighter than `*`. As in HTCondor, `?:` binds tighter even than `!`."""
        self._descend()
        choices = []
        while True:
            if self.kind in ("-", "+", "!", "~"):
                before, operator = self.previous, self.advance()
                # Zero has no sign to keep, so `--0` would print as `-0` and read back as `0`.
                if operator == "-" and self.kind == "number" and (before, self.token) != ("-", "0"):
                    node = self._number("-")
                else:
                    node = tree.Unary(operator, self._operand())
            elif self.kind == "(":
                self._enter("(")
                node = tree.Parentheses(self._expression())
                self._leave()
            else:
                node = self._primary()
            choices.append(self._selections(node))
            if self.kind != "elvis":
                break
            self.advance()
        self._depth -= 1
        if len(choices) == 1:
            return choices[0]
        return tree.Chain(tuple(choices), ("?:",) * (len(choices) - 1))

    def _selections(self, node: Node) -> Node:
        while self.kind in (".", "["):
            if self.kind == ".":
                self.advance()
                node = tree.Select(node, self._name())
            else:
                self._enter("[")
                node = tree.Subscript(node, self._expression())
                self._leave()
        return node

    def _primary(self) -> Node:
        kind, start = self.kind, self.start
        if kind == "number":
            return self._number("")
        if kind == "keyword":
            return tree.Literal(KEYWORDS[self.advance().lower()])
        if kind == "string":
            pieces = []
            while self.kind == "string":
                pieces.append(self._unquote(self.advance()))
            return tree.Literal("".join(pieces))
        if kind == "[":
            return tree.Record(tuple(self.attributes()))
        if kind == ".":
            self.advance()
            return tree.Name(self._name(), absolute=True)
        name = None
        if kind in ("name", "quoted"):
            name = self._name()
            if self.kind != "(":
                return tree.Name(name)
        elif kind != "{":
            self.unexpected("a value")
        closer = _CLOSERS[self.kind]
        self._enter(self.kind)
        items = [] if self.kind == closer else [self._expression()]
        while self.kind == "," or (self.kind == ";" and name):
            self.advance()
            items.append(self._expression())
        self._leave()
        return tree.List(tuple(items)) if name is None else self._call(name, items, start)

    def _call(self, name: str, arguments: list[Node], start: int) -> Node:
        """A call, or the literal that it spells. Times are checked, and take their usual form."""
        match name.lower(), arguments:
            case "real", [tree.Literal("INF" | "-INF" | "NaN" as spelling)]:
                return tree.Literal(float(spelling))
            case "abstime", [tree.Literal(str(spelling))]:
                if (moment := AbsTime.parse(spelling)) is None:
                    self._fail(f"{spelling[:40]!r} is not a time", _ABSOLUTE_EXAMPLE, start)
                return tree.Literal(moment)
            case "reltime", [tree.Literal(str(spelling))]:
                if (length := RelTime.parse(spelling)) is None:
                    self._fail(f"{spelling[:40]!r} is not a time", _RELATIVE_EXAMPLE, start)
                if length.seconds.is_integer():
                    return tree.Call("relTime", (tree.Literal(str(length)),))
        return tree.Call(name, tuple(arguments))

    def _number(self, sign: str) -> Node:
        digits = self.token
        value: float
        if not digits.isdigit():
            value = float(sign + digits)
        elif digits[0] == "0" and digits != "0":
            self._fail("an integer cannot start with 0", "remove the zero, or quote it as a string")
        elif len(digits) > 19 or not MIN_INTEGER <= (value := int(sign + digits)) <= MAX_INTEGER:
            self._fail("this integer does not fit in 64 bits", "write it as a real, like 1e20")
        self.advance()
        return tree.Literal(value)

    def _name(self) -> str:
        if self.kind == "name":
            return self.advance()
        if self.kind != "quoted" or self.token == "''":
            self.unexpected("an attribute's name")
        return self._unquote(self.advance())

    def _expect(self, symbol: str) -> None:
        if self.kind != symbol:
            self.unexpected(repr(symbol))
        self.advance()

    def _enter(self, bracket: str) -> None:
        start = self.start
        self._expect(bracket)
        self._open.append(start)

    def _leave(self) -> None:
        self._expect(_CLOSERS[self.text[self._open[-1]]])
        self._open.pop()

    def _descend(self) -> None:
        self._depth += 1
        if self._depth > MAX_NESTING:
            self._fail(_TOO_DEEP)

    def _fail(self, cause: str, remedy: str = "", at: int | None = None) -> NoReturn:
        raise error_at(self.text, self.start if at is None else at, cause, remedy)
