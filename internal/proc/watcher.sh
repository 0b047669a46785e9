# mcpvisor watcher: ends the host's servers if the host dies.
#
# A line of input is "SLOT PID BIRTH"; PID 0 frees the slot. BIRTH is the
# leader's start time in /proc, or 0 where there is none to consult. Input ends
# only when the host is gone.
trap '' HUP INT TERM
slots=0
while read -r slot pid birth; do
	eval "slot$slot=\$pid:\$birth"
	[ "$slot" -lt "$slots" ] || slots=$((slot + 1))
done
trees=
while [ $((slots -= 1)) -ge 0 ]; do
	eval "tree=\${slot$slots:-0:0}"
	[ "${tree%:*}" -le 1 ] || trees="$trees $tree"
done

# Sets group, session and born from the stat file $1.
inspect() {
	read -r line <"$1" || return
	set -- ${line##*') '}
	group=$3 session=$4 born=${20}
}

send() {
	for name in $1; do
		kill -s "$name" -- "-$2" || return
	done
}

# Sends the signals $1 to every tree. Nothing reserves the ids any more, so a
# tree is forgotten as soon as it is empty or its id has a new owner.
sweep() {
	sessions= left= search=${1#0}
	for tree in $trees; do
		pid=${tree%:*} birth=${tree#*:}
		if [ "$birth" != 0 ]; then
			inspect "/proc/$pid/stat" && [ "$born" != "$birth" ] && continue
			sessions="$sessions $tree"
		fi
		send "$1" "$pid" && left="$left $tree" || search=yes
	done
	# A session's other groups. Reading /proc is slow, so a mere check (signal
	# 0) does it only for the sake of a tree whose first group is gone.
	[ -z "$sessions" ] || [ -z "$search" ] || for file in /proc/[0-9]*/stat; do
		inspect "$file" && [ "$group" != "$session" ] || continue
		case $sessions in *" $session:"*)
			send "$1" "$group"
			birth=${sessions#*" $session:"}
			case $left in *" $session:"*) ;; *) left="$left $session:${birth%% *}" ;; esac
		esac
	done
	trees=$left
}

# The servers have seen their stdin close. They get half a second to save their
# state, and 0.3 s more after SIGTERM. The trap also covers a failed fork.
trap 'sweep KILL' EXIT
for signals in 0 0 0 0 0 'TERM CONT' 0 0; do
	sweep "$signals"
	[ -n "$trees" ] && sleep 0.1 || exit
done
