# Completes dsec in fish. The program itself says what may come next.

# Fails where a file may, which fish then completes as usual.
function __dsec_ask
    set -l program (commandline -opc | string match -r '^(?:.*/)?dsec$' | string replace -r '^~/' ~/) dsec
    command -q -- $program[1]; or return 1
    set -l line (commandline -pc | string collect)
    set -l answer (command $program[1] __complete fish "$line" 2>/dev/null)
    set -g __dsec_words $answer[2..]
    test "$answer[1]" = folders; and set __dsec_words (__fish_complete_directories)
    test "$answer[1]" != files
end

complete -c dsec -e
complete -c dsec -n __dsec_ask -f -a '(string join \n -- $__dsec_words)'
