#compdef dsec
# Completes dsec in zsh. The program itself says what may come next.

_dsec() {
  local program=${${(Q)words[1]}/#\~\//$HOME/} line
  local -a answer described
  whence -p -- "$program" >/dev/null || program=dsec
  line="${(j: :)words[1,CURRENT-1]} $QIPREFIX$PREFIX"
  answer=("${(@f)$(command "$program" __complete zsh "$line" 2>/dev/null)}")
  described=("${(@)answer[2,-1]}")
  case $answer[1] in
    (words) _describe dsec described ;;
    (beginnings) _describe dsec described -S '' ;;
    (files) compset -P '--[^=]#='; _files ;;
    (folders) compset -P '--[^=]#='; _files -/ ;;
    (*) return 1 ;;
  esac
}

# From $fpath this file is the function's body. Otherwise it is being sourced.
if [[ $funcstack[1] == _dsec && $zsh_eval_context[-1] == loadautofunc ]]; then
  _dsec "$@"
else
  compdef _dsec dsec
fi
