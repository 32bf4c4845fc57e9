#!/bin/sh
# run.sh prepare|run FUNCTION [ARG]: the real programs that are measured. It works in the current
# folder, and only `run` is profiled.
set -eu
here=$(dirname "$0")
stage=$1
shift

preparing() { [ "$stage" = prepare ]; }

python() { preparing || exec /usr/bin/python3 "$here/work.py"; }

python_tests() {
    preparing || exec /usr/bin/python3 -m test test_argparse test_json test_re test_dataclasses \
        test_generators test_coroutines test_typing test_pickle
}

python_server() { preparing || exec /usr/bin/python3 "$here/scripts.py" serve 4; }

python_scripts() {
    preparing || for _ in $(seq 100); do
        /usr/bin/python3 "$here/../../../tests/programs/python/graph.py" 0.05
    done
}

compress() { preparing || exec xz -6 -T2 -c /usr/bin/python3; }

openssl_speed() { preparing || exec openssl speed -seconds 1 "$1" 2>&1; }

compile_cpp() {
    if preparing; then
        g++ -E "$here/work.cc" -o work.ii
    else
        exec "$(g++ -print-prog-name=cc1plus)" -quiet -O2 -fpreprocessed work.ii -o /dev/null
    fi
}

compile_rust() { preparing || exec rustc --edition 2024 -O "$here/work.rs"; }

build_crate() {
    preparing || exec cargo build --quiet --offline --target-dir target --package sframe-common \
        --manifest-path "$here/../../../../Cargo.toml"
}

postgresql() {
    bin=$(ls -d /usr/lib/postgresql/*/bin | tail -n 1)
    as_nobody() { setpriv --reuid 65534 --regid 65534 --clear-groups "$@"; }
    if preparing; then
        install -d -o 65534 -m 700 data
        as_nobody "$bin/initdb" --no-sync data
        return
    fi
    # No TCP: it listens on a socket in its own folder.
    as_nobody "$bin/pg_ctl" -D data -o "-h '' -k $PWD/data -F" -w start
    trap 'as_nobody "$bin/pg_ctl" -D data -m fast stop' EXIT
    as_nobody "$bin/pgbench" -h "$PWD/data" -q -i postgres 2>&1
    as_nobody "$bin/pgbench" -h "$PWD/data" -c 4 -t 2500 postgres 2>&1
}

go_program() { if preparing; then go build -ldflags='-s -w' -o work "$here/work.go"; else exec ./work; fi; }

# It checks its own installer, and finds errors.
compile_typescript() {
    library=/usr/share/nodejs/typescript/lib
    preparing || node "$@" $library/tsc.js --noEmit --allowJs --checkJs --target es2020 \
        $library/typingsInstaller.js >/dev/null || [ $? = 2 ]
}

compile_java() {
    jdk=$(dirname /usr/lib/jvm/java-17-openjdk-*/bin)
    if preparing; then
        "$jdk/bin/jar" xf /usr/lib/jvm/openjdk-17/src.zip jdk.compiler
        find jdk.compiler/com -name '*.java' >sources
    else
        exec "$jdk/bin/javac" "$@" -nowarn -proc:none -d classes \
            --patch-module jdk.compiler=jdk.compiler @sources 2>/dev/null
    fi
}

brief_commands() {
    if preparing; then
        gcc -O2 -D_GNU_SOURCE "$here/../../../tests/programs/chain.c" -o chain
    else
        for _ in $(seq 300); do ./chain 10; done
    fi
}

"$@"
