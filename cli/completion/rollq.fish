# Completion of rollq for fish. The program itself says what may come next.
function __rollq_offers
    set -l words (commandline -opc)
    set -l typed (commandline -ct)
    set -l program (string replace -r '^~/' $HOME/ -- $words[1])
    set -e words[1]
    command -q $program; and $program __complete $words "$typed" 2>/dev/null
end

function __rollq_folders
    set -l parts (string match -r -- '^(--[^=]*=|)(.*)' "$(commandline -ct)")
    printf '%s\n' $parts[2](__fish_complete_directories "$parts[3]")
end

complete -c rollq -e
complete -c rollq -f -a '(__rollq_offers | string match -v ":*")'
complete -c rollq -n 'contains :files (__rollq_offers)' -F
complete -c rollq -n 'contains :folders (__rollq_offers)' -a '(__rollq_folders)'
