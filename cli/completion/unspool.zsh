#compdef unspool
# Commands and options come from the program's own help. Anything else is a file.
local -a help=(${(f)"$(unspool --help)"}) choices
if (( CURRENT == 2 )); then
    choices=(${${${(M)help:#  [a-z]*}#  }/ ##/:})
    _describe command choices
elif (( ${words[(i)--]} < CURRENT )); then
    compset -N --
    _normal
elif [[ $PREFIX == -* ]]; then
    help=(${(f)"$(unspool $words[2] --help 2>/dev/null)"})
    choices=(${(M)${=${${${(M)help:#  (    |)-*}## #}%%  *}}:#-*})
    compadd -- ${choices%%[,[]*}
else
    _files
fi
