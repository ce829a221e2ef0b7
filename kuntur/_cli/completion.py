from kuntur._cli.commands import COMMANDS, Command
from kuntur._cli.options import Syntax, usage_error

SYNTAX = Syntax(
    "bash | zsh",
    "Print a script that makes Tab complete commands and options, for kuntur and the condor_* "
    "names. Keep it in a file, and source that from ~/.bashrc or ~/.zshrc.",
    [],
    ["bash > ~/.kuntur-completion.sh"],
    dashes="--",
)

# zsh can run bash's completion functions, so one script serves both.
_PREAMBLES = {
    "bash": "",
    "zsh": """\
(( $+functions[compdef] )) || { autoload -Uz compinit && compinit; }
autoload -Uz bashcompinit && bashcompinit
""",
}

_SCRIPT = """\
_kuntur() {{
    local typed=${{COMP_WORDS[COMP_CWORD]}} name=${{COMP_WORDS[0]##*/}} choices=
    if [[ $name == kuntur ]]; then
        name=${{COMP_WORDS[1]}}
        [[ $COMP_CWORD == 1 ]] && name=help
    fi
    case $name in
        help) choices="{commands}" ;;
        completion) choices="{shells}" ;;
        backfill)
            [[ $COMP_CWORD == 2 ]] && choices="setup status"
            [[ $choices || $typed == -* ]] || return 0 ;;
        *) [[ $typed == -* ]] || return 0 ;;
    esac
    case $name in
{cases}
    esac
    COMPREPLY=($(compgen -W "$choices" -- "$typed"))
}}
complete -o default -F _kuntur kuntur {condor_names}"""


def main(argv: list[str], prog: str) -> int:
    shell = " ".join(SYNTAX.parse(argv, prog).words)
    if shell not in _PREAMBLES:
        raise usage_error("name the shell: bash or zsh", prog)
    commands = list(dict.fromkeys(COMMANDS.values()))
    script = _SCRIPT.format(
        commands=" ".join(command.name for command in commands),
        shells=" ".join(_PREAMBLES),
        cases="\n".join(map(_case, commands)),
        condor_names=" ".join(command.condor_name for command in commands if command.condor_name),
    )
    print(_PREAMBLES[shell] + script)
    return 0


def _case(command: Command) -> str:
    names = "|".join(filter(None, (command.name, command.condor_name)))
    return f'        {names}) choices+=" {" ".join(command.load().SYNTAX.flags())}" ;;'
