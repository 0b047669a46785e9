# mcpvisor watcher: ends the host's servers if the host dies.
#
# A line of input is "SLOT PID BIRTH MARK DISPLAY SCRIPT", and replaces what the
# slot held. PID is a tree's leader, or 0. BIRTH is its start time in /proc, or
# 0 where there is none to consult. MARK finds its detached processes, unless it
# is 0. DISPLAY is true if the leader had one. SCRIPT, if any, stops a container
# or removes a sandbox's temporary folder.
# Input ends only when the host is gone.
trap '' HUP INT TERM
newline='
'
slots=0
while read -r slot pid birth mark display script; do
	eval "slot$slot=\$pid:\$birth mark$slot=\$mark display$slot=\$display script$slot=\$script"
	[ "$slot" -lt "$slots" ] || slots=$((slot + 1))
done
trees= marks= displays= scripts=
while [ $((slots -= 1)) -ge 0 ]; do
	eval "tree=\${slot$slots:-0:0} mark=\${mark$slots:-0} display=\$display$slots script=\$script$slots"
	[ "${tree%:*}" -le 1 ] || trees="$trees $tree"
	[ "$mark" = 0 ] || marks="$marks${marks:+$newline}$mark"
	[ "$display" != true ] || displays="$displays $mark"
	[ -z "$script" ] || scripts="$scripts $slots"
done

# Sets state, parent, group, session and born from the stat file $1.
inspect() {
	read -r line <"$1" || return
	set -- ${line##*') '}
	state=$1 parent=$2 group=$3 session=$4 born=${20}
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

# Sets facts$1 to "PARENT SESSION BIRTH DISPLAY AUTOMATED" if process $1 bears
# one of the marks. This and judge follow mark_linux.go and verdict_linux.go.
examine() {
	inspect "/proc/$1/stat" || return
	# One variable a line. A title's padding gives empty lines, so the dot keeps those.
	environ=$newline$(tr '\n\0' ' \n' <"/proc/$1/environ" || echo; echo .)
	case $environ in
	*"${newline}MCPVISOR_TREE="*)
		list=${environ#*"${newline}MCPVISOR_TREE="}
		list=${list%%"$newline"*} ;;
	*) list=$(grep '^Max file locks' "/proc/$1/limits") ;;
	esac
	own=
	for mark in $marks; do
		case $list in *"$mark"*) own=$mark ;; esac
	done
	[ -n "$own" ] || return

	display=false automated=false
	case $environ in
	*"${newline}DISPLAY="[!"$newline"]* | *"${newline}WAYLAND_DISPLAY="[!"$newline"]*) display=true ;;
	*"$newline$newline"* | *"$newline        "*) case $displays in *"$own"*) display=true ;; esac ;;
	esac
	words=" $(tr '\0' ' ' <"/proc/$1/cmdline") "
	for flag in $AUTOMATION_FLAGS; do
		case $words in
		*" $flag=false "*) ;;
		*" $flag "* | *" $flag="*) automated=true ;;
		esac
	done
	eval "facts$1='$parent $session $born $display $automated'"
}

# Sets verdict to plain, automated or users, going down from the topmost detached ancestor of process $1.
judge() {
	ancestry= next=$1
	while case "$found " in *" $next "*) ;; *) false ;; esac; do
		case "$ancestry " in *" $next "*) break ;; esac
		ancestry=" $next$ancestry"
		eval "next=\${facts$next%% *}"
	done
	verdict=plain above=
	for next in $ancestry; do
		eval "set -- \$facts$next"
		[ "$verdict" = users ] && [ "$2" != "$above" ] && return
		[ "$5" = true ] && verdict=automated && return
		[ "$4" = true ] && verdict=users
		above=$2
	done
}

# Sets doomed to the "PID:BIRTH" of each detached process that must end.
survey() {
	doomed= found=
	[ -n "$marks" ] || return
	# printf is built in, so any number of processes fits.
	for file in $(printf '%s\n' /proc/[0-9]*/environ /proc/[0-9]*/limits | xargs grep -lsF "$marks"); do
		pid=${file#/proc/}
		pid=${pid%/*}
		case "$found " in *" $pid "*) continue ;; esac
		inspect "/proc/$pid/stat" && [ "$state" != Z ] || continue
		case $trees in *" $session:"*) continue ;; esac
		examine "$pid" && found="$found $pid"
	done
	for pid in $found; do
		judge "$pid"
		eval "set -- \$facts$pid"
		[ "$verdict" = users ] || doomed="$doomed $pid:$3"
	done
}

# Sends the signals $1 to the doomed, and forgets those that are gone or whose id has a new owner.
sweep_doomed() {
	left=
	for helper in $doomed; do
		inspect "/proc/${helper%:*}/stat" && [ "$born" = "${helper#*:}" ] && [ "$state" != Z ] || continue
		left="$left $helper"
		for name in $1; do
			kill -s "$name" "${helper%:*}"
		done
	done
	doomed=$left
}

# Comes last: once the sessions are empty, nothing more can detach itself or make a container.
finish() {
	sweep KILL
	for slot in $scripts; do
		eval "script=\$script$slot"
		(eval "$script") &
	done
	survey
	for signals in 'TERM CONT' 0 0; do
		sweep_doomed "$signals"
		[ -n "$doomed" ] && sleep 0.1 || break
	done
	# A helper may start another as it ends.
	for round in 1 2 3 4 5; do
		sweep_doomed KILL
		survey
		[ -n "$doomed" ] || break
	done
	wait
}

# The servers have seen their stdin close. They get half a second to save their
# state, and 0.3 s more after SIGTERM. The trap also covers a failed fork.
trap finish EXIT
for signals in 0 0 0 0 0 'TERM CONT' 0 0; do
	sweep "$signals"
	[ -n "$trees" ] && sleep 0.1 || exit
done
