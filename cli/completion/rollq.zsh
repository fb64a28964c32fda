#compdef rollq
# Completion of rollq for zsh. The program itself says what may come next.
_rollq() {
    local program=${(Q)words[1]} line paths before=$compstate[nmatches]
    local -a offers
    for line in ${(f)"$(${program/#\~\//$HOME/} __complete "${(@Q)words[2,CURRENT-1]}" "$PREFIX" 2>/dev/null)"}; do
        case $line in
        :*) paths=$line ;;
        *) offers+=("${${line%$'\t'}/$'\t'/:}") ;;
        esac
    done
    _describe rollq offers
    compset -P 1 '--*='
    case $paths in
    :files) _files ;;
    :folders) _files -/ ;;
    esac
    (( compstate[nmatches] > before ))
}

# It may be sourced, or found on $fpath as _rollq.
if [[ $funcstack[1] = _rollq ]]; then
    _rollq "$@"
else
    (( $+functions[compdef] )) || { autoload -Uz compinit && compinit }
    compdef _rollq rollq
fi
