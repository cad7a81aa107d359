# Types each argument and a tab into an interactive zsh, and prints what the line became.
# The completions are those in the working folder.
zmodload zsh/zpty
zpty shell 'TERM=dumb zsh -f -i'
zpty -w shell 'fpath=($PWD $fpath); autoload compinit; compinit -u -D; bindkey -e'
zpty -w shell 'keep() { print -r -- ${BUFFER% } >>lines.txt; BUFFER=; print ke""pt }; zle -N keep; bindkey "^G" keep'
zpty -w shell 'print rea""dy'
zpty -r shell output '*ready*'
for line in "$@"; do
  zpty -w -n shell "$line"$'\t\C-G'
  zpty -r shell output '*kept*'
done
zpty -d shell
cat lines.txt
