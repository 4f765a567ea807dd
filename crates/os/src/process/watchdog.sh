# shellcheck shell=sh
# Ends the servers of a host that has died. Until the host's end of the pipe closes, it reads "+ ID" and "- ID" for each
# session that starts and ends, and "+sandbox MARK FOLDER" and "-sandbox MARK" for each sandbox.
trap '' HUP INT TERM
unset SCRIPT

# Each is a variable, because searching one long list would make every change slower than the last.
while read -r change id folder; do
  case $change in
    +) eval "session_$id=1" ;;
    -) unset "session_$id" ;;
    +sandbox) eval "sandbox_$id=\$folder" ;;
    -sandbox) unset "sandbox_$id" ;;
  esac
done

# Prints the ids in the names of the variables that start with $1.
ids_of() {
  set | while IFS='=' read -r name _; do
    case $name in "$1"*) echo "${name#"$1"}" ;; esac
  done
}
sessions=$(ids_of session_)
marks=$(ids_of sandbox_)
[ -z "$sessions$marks" ] && exit

# Prints the ids of the processes in our sandboxes, which carry the mark as their limit on file locks.
sandboxed() {
  for mark in $marks; do
    grep -l "^Max file locks  *$mark " /proc/[0-9]*/limits | while IFS=/ read -r _ _ pid _; do
      printf ' %s ' "$pid"
    done
  done
}

# Succeeds if any process was left. Where there is a /proc, it also finds those that are not in their session's first
# process group.
signal() {
  name=$1 found=false in_sandboxes=$(sandboxed)
  for id in $sessions; do
    kill -s "$name" -- "-$id" && found=true
  done
  for stat in /proc/[0-9]*/stat; do
    read -r line <"$stat" || continue
    pid=${line%% *}
    # shellcheck disable=SC2086 # The fields after the program's name are to be split: state, parent, group, session.
    set -- ${line##*) }
    # A program's name may hold a line feed, and then these are no fields. Only digits may reach `eval`.
    case $4 in '' | *[!0-9]*) is_ours= ;; *) eval "is_ours=\$session_$4" ;; esac
    if [ "$is_ours" ]; then
      [ "$3" = "$4" ] && continue
    else
      case $in_sandboxes in *" $pid "*) ;; *) continue ;; esac
    fi
    kill -s "$name" "$pid" && found=true
  done
  $found
}

# The schedule of stop.rs for the default timeout of 5 s.
sleep 1.5
if signal TERM; then
  sleep 2
  signal KILL
fi

for mark in $marks; do
  # A process may have forked while we looked. Zombies are listed too, so this cannot go on until none is found.
  for _ in 1 2 3; do
    for pid in $(marks=$mark sandboxed); do kill -s KILL "$pid"; done
  done
  eval "folder=\$sandbox_$mark"
  chmod -R u+rwx "$folder"
  rm -rf "$folder"
done
