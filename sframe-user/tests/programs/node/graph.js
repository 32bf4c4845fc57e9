// Makes small calls of every kind, for so many seconds of CPU time. Tests know who calls whom.
'use strict';

const FAILURE = new Error('expected');
// A module whose function `run` calls the function that it imports.
const MODULE = '0061736d0100000001060160017f017f020701016d0166000003020100070701037275'
    + '6e00010a08010600200010000b';

function leaf(n) { return n * 31; }
function otherLeaf(n) { return -n; }
function plain(n) { return leaf(n) + leaf(n + 1); }
function mapped(n) { return otherLeaf(n); }
function throughBuiltin(n) { return [n, 1].map(mapped).length; }
function replacer(text) { return leaf(text.length); }
function throughRegExp(n) { return `some words ${n}`.replace(/\d+$/, replacer).length; }
function imported(n) { return plain(n); }
const wasm = globalThis.WebAssembly
    ? new WebAssembly.Instance(new WebAssembly.Module(Buffer.from(MODULE, 'hex')), { m: { f: imported } }).exports.run
    : imported;
function throughWasm(n) { return wasm(n); }
function* produce(n) { yield plain(n); yield n; }
function consume(n) { let sum = 0; for (const it of produce(n)) sum += leaf(it); return sum; }
function fail(n) { if (n % 64 === 0) throw FAILURE; return n; }
function recover(n) { try { return fail(n); } catch { return otherLeaf(n); } }
class Box {
    constructor(n) { this.n = leaf(n); }
    get size() { return plain(this.n); }
}
function operate(n) { return new Box(n).size; }
function recurse(depth, n) { return depth === 0 ? operate(n, 'one', 'too many') : recurse(depth - 1, n) + 1; }

function round() {
    let sum = 0;
    for (let n = 0; n < 200; n++) {
        sum += throughBuiltin(n) + throughWasm(n) + consume(n) + recover(n) + recurse(n % 4, n);
        if (n % 8 === 0) sum += throughRegExp(n);
    }
    return sum;
}

function main(seconds) {
    const end = process.cpuUsage().user + 1e6 * seconds;
    while (process.cpuUsage().user < end) for (let n = 0; n < 20; n++) round();
}

main(Number(process.argv[2]));
