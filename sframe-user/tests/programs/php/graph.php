<?php
// Makes small calls of every kind, for so many seconds of CPU time. Tests know who calls whom.
function leaf($n) { return $n * 31; }
function otherLeaf($n) { return -$n; }
function plain($n) { return leaf($n) + leaf($n + 1); }
function mapped($n) { return otherLeaf($n); }
function throughC($n) { return count(array_map('mapped', [$n, 1])); }
function replacer($match) { return leaf(strlen($match[0])); }
function throughRegExp($n) { return strlen(preg_replace_callback('/\d+$/', 'replacer', "some words $n")); }
function produce($n) { yield plain($n); yield $n; }
function delegate($n) { yield from produce($n); }
function consume($n) { $sum = 0; foreach (delegate($n) as $it) $sum += leaf($it); return $sum; }
function fail($n) { if ($n % 64 === 0) throw new Exception('expected'); return $n; }
function recover($n) { try { return fail($n); } catch (Exception) { return otherLeaf($n); } }

class Box {
    private $n;
    function __construct($n) { $this->n = leaf($n); }
    function __get($name) { return plain($this->n); }
}

function operate($n) { return (new Box($n))->size; }
function recurse($depth, $n) { return $depth === 0 ? operate($n, 'too many') : recurse($depth - 1, $n) + 1; }

function turn() {
    for ($sum = 0, $n = 0; $n < 200; $n++) {
        $sum += throughC($n) + consume($n) + recover($n) + recurse($n % 4, $n);
        if ($n % 8 === 0) $sum += throughRegExp($n);
    }
}

function used() { return getrusage()['ru_utime.tv_sec'] + getrusage()['ru_utime.tv_usec'] / 1e6; }

function main($seconds) {
    for ($end = used() + $seconds; used() < $end;) for ($n = 0; $n < 20; $n++) turn();
}

main((float) $argv[1]);
