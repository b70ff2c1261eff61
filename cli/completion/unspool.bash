# shellcheck shell=bash
# Commands and options come from the program's own help. Anything else is a file.
_unspool() {
    local words=()
    if ((COMP_CWORD == 1)); then
        mapfile -t words < <(unspool --help | awk '/^  [a-z]/ { print $1 }')
        words+=(--help --version)
    elif [[ " ${COMP_WORDS[*]:0:COMP_CWORD} " == *" -- "* ]]; then
        [[ ${COMP_WORDS[COMP_CWORD - 1]} != -- ]] || mapfile -t words < <(compgen -c -- "$2")
    elif [[ $2 == -* ]]; then
        mapfile -t words < <(unspool "${COMP_WORDS[1]}" --help 2>/dev/null |
            awk -F '  +' '/^  (    )?-/ { print $2 }' | grep -oE -- '--?[a-zA-Z][a-z-]*')
    fi
    local word
    COMPREPLY=()
    for word in "${words[@]}"; do
        [[ $word != "$2"* ]] || COMPREPLY+=("$word")
    done
}
complete -o default -F _unspool unspool
