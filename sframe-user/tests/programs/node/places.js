// Prints its own stack at places in every tier, and calls getppid on the same line.
// It needs --allow-natives-syntax, and the path of places.c as a library.
'use strict';
const fs = require('fs');
const vm = require('vm');

const natives = (name) => new Function('f', `return %${name}(f)`);
const prepare = natives('PrepareFunctionForOptimization');
const addon = { exports: {} };
process.dlopen(addon, process.argv[2]);

Error.stackTraceLimit = Infinity;
Error.prepareStackTrace = (_, sites) => sites.filter((it) => it.getLineNumber()).map((it) =>
    `${it.getFunctionName() ?? '(anonymous)'}  ${it.getFileName() ?? '?'}:${it.getLineNumber()}`);
let isTelling = false;
let meanwhile = () => {};
const wait = (line) => { fs.writeSync(2, `${line}\n`); fs.readSync(0, Buffer.alloc(1)); };

function tell() {
    meanwhile();
    if (isTelling) fs.writeSync(1, `${[process.ppid, ...new Error().stack].join('\t')}\n`);
}
natives('NeverOptimizeFunction')(tell);

/** Functions that have never run, in a script of their own with other line ends. */
function fresh(name) {
    const source = `(tell) => {
        function inner(n) {
            tell();
            return n + 1;
        }
        function middle(n) {
            let sum = n * 2; /* 日本語 */
            sum += inner(sum);
            return sum;
        }
        return [inner, middle, function outer(n) {

            return middle(n) - 1;
        }];
    }`;
    return vm.runInThisContext(source.replaceAll('\n', '\r\n'), { filename: name, lineOffset: 7 })(tell);
}

function inTier(name, compile, interfere) {
    const functions = fresh(name);
    const outer = functions[2];
    isTelling = false;
    functions.forEach(prepare);
    for (let n = 0; n < 20; n++) outer(n);
    compile(outer, functions);
    outer(1);
    isTelling = true;
    meanwhile = () => interfere?.(outer);
    outer(2);
    meanwhile = () => {};
}

function onStack() {
    const replace = new Function('return function osr(tell) { for (let n = 0; n < 9; n++) { if (n == 3) %OptimizeOsr();\n tell(n); } }')();
    prepare(replace);
    replace(function turn(n) { isTelling = n === 8; tell(); });
}

class Box {
    constructor() { tell(); }
    static get size() { return new Box(); }
}
function* produce() { yield tell(); }
function deep(depth) { return depth === 0 ? tell() : deep(depth - 1); }
const 日本語 = () => tell();

function places() {
    inTier('interpreted.js', () => {});
    inTier('baseline.js', (_, all) => all.forEach(natives('CompileBaseline')));
    inTier('optimised.js', natives('OptimizeFunctionOnNextCall'));
    inTier('deoptimised.js', natives('OptimizeFunctionOnNextCall'), natives('DeoptimizeFunction'));
    const hasMaglev = parseInt(process.versions.node, 10) >= 24;
    const maglev = natives(hasMaglev ? 'OptimizeMaglevOnNextCall' : 'OptimizeFunctionOnNextCall');
    inTier('maglev.js', maglev);
    inTier('deoptimised-maglev.js', maglev, natives('DeoptimizeFunction'));
    onStack();
    [1].forEach(function each() { return Box.size; });
    addon.exports.throughC(function called() { tell(); });
    produce().next();
    deep(300);
    日本語();
}

wait('ready');
places();
wait('done');
