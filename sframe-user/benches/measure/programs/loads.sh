#!/bin/sh
# loads.sh FUNCTION: what the agent is measured on. It works in the current folder until it is killed.
here=$(dirname "$0")

python_for() {
    /usr/bin/python3 -c '
import json, re, sys, time, zlib
data = {"words": ["word %d" % n for n in range(300)]}
while time.process_time() < float(sys.argv[1]):
    text = json.dumps(data)
    sorted(re.findall(r"\w+", zlib.decompress(zlib.compress(text.encode())).decode()))' "$1"
}

steady() { python_for inf; }

# Half a second of Python, and then five brief processes, one of them from a file that is new.
churn() {
    round=0
    while :; do
        python_for 0.5
        round=$((round + 1))
        cp /bin/true new$$; echo $$ $round >>new$$; ./new$$; rm new$$; ls /usr/bin | sort >/dev/null
    done
}

idle() { exec sleep inf; }

# The functions of run.sh that follow, side by side and over and over.
mixed() {
    for program; do
        while :; do sh "$here/run.sh" run "$program" >/dev/null 2>&1; done &
    done
    wait
}

"$@"
