# Completion of rollq for bash. The program itself says what may come next.
_rollq() {
    local rest=${COMP_LINE:0:COMP_POINT} words=() piece trimmed offer
    # Bash splits a word at = and :, so the pieces that touch are joined again.
    for piece in "${COMP_WORDS[@]:0:COMP_CWORD+1}"; do
        trimmed=${rest#"${rest%%[![:space:]]*}"}
        if [[ $trimmed != "$rest" || ${#words[@]} = 0 ]]; then
            words+=("")
        fi
        words[-1]+=${trimmed:0:${#piece}}
        rest=${trimmed:${#piece}}
    done

    COMPREPLY=()
    while IFS=$'\t' read -r offer _; do
        case $offer in
        :files | :folders)
            local kind=file
            [[ $offer = :files ]] || kind=directory
            compopt -o filenames
            mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen -A "$kind" -- "$2")
            ;;
        *) COMPREPLY+=("${offer#"${words[-1]%"$2"}"}") ;;
        esac
    done < <("${1/#\~\//$HOME/}" __complete "${words[@]:1}" 2>/dev/null)
}
complete -F _rollq rollq
