# shellcheck shell=bash
# Completes dsec in bash. The program itself says what may come next, quoted for the command line.

_dsec() {
  local program=${1/#\~\//$HOME/} answer
  type -P -- "$program" >/dev/null || program=dsec
  mapfile -t answer < <("$program" __complete bash "${COMP_LINE:0:COMP_POINT}" "$2" 2>/dev/null)
  # Not through `compgen -W`, which would expand them.
  COMPREPLY=("${answer[@]:1}")
  case ${answer[0]-} in
    files) compopt -o default ;;
    folders) compopt -o dirnames ;;
    beginnings) compopt -o nospace ;;
  esac
}

complete -F _dsec dsec
