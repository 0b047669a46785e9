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

# Sends signal $1 to every tree. Nothing reserves the ids any more, so a tree is
# forgotten as soon as it is empty or its id has a new owner.
sweep() {
	sessions= left=
	for tree in $trees; do
		pid=${tree%:*} birth=${tree#*:}
		if [ "$birth" != 0 ]; then
			inspect "/proc/$pid/stat" && [ "$born" != "$birth" ] && continue
			sessions="$sessions $tree"
		fi
		kill -s "$1" -- "-$pid" && left="$left $tree"
	done
	[ -z "$sessions" ] || for file in /proc/[0-9]*/stat; do
		inspect "$file" && [ "$group" != "$session" ] || continue
		case $sessions in *" $session:"*)
			kill -s "$1" -- "-$group"
			birth=${sessions#*" $session:"}
			case $left in *" $session:"*) ;; *) left="$left $session:${birth%% *}" ;; esac
		esac
	done
	trees=$left
}

# The servers have seen their stdin close. They get half a second to save their
# state, and as much again after SIGTERM. The trap also covers a failed fork.
trap 'sweep KILL; sweep KILL' EXIT
for signal in 0 0 0 0 0 TERM CONT 0 0 0; do
	sweep $signal
	[ -n "$trees" ] && sleep 0.1 || exit
done
