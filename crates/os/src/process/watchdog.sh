# shellcheck shell=sh
# Ends the servers of a host that has died. Reads "+ ID" and "- ID" for each session that starts and ends, until the
# host's end of the pipe closes.
trap '' HUP INT TERM
unset SCRIPT

# Each session is a variable, because searching one long list would make every change slower than the last.
while read -r change id; do
  case $change in
    +) eval "session_$id=1" ;;
    -) unset "session_$id" ;;
  esac
done
sessions=$(set | while IFS='=' read -r name _; do
  case $name in session_*) echo "${name#session_}" ;; esac
done)
[ -z "$sessions" ] && exit

# Succeeds if any process was left. Where there is a /proc, it also finds those that are not in their session's first
# process group.
signal() {
  name=$1 found=false
  for id in $sessions; do
    kill -s "$name" -- "-$id" && found=true
  done
  for stat in /proc/[0-9]*/stat; do
    read -r line <"$stat" || continue
    # shellcheck disable=SC2086 # The fields after the program's name are to be split: state, parent, group, session.
    set -- ${line##*) }
    # A program's name may hold a line feed, and then these are no fields. Only digits may reach `eval`.
    case $4 in '' | *[!0-9]* | "$3") continue ;; esac
    if eval "[ \"\$session_$4\" ]"; then
      kill -s "$name" "${line%% *}" && found=true
    fi
  done
  $found
}

# The schedule of stop.rs for the default timeout of 5 s.
sleep 1.5
signal TERM || exit
sleep 2
signal KILL
