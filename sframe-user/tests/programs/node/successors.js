// Compiles, runs and frees one function after another, for so many seconds. Each has its number in
// its name and in the thread's. It needs --expose-gc.
'use strict';
const fs = require('fs');

const end = Date.now() + 1000 * Number(process.argv[2]);
for (let n = 1; Date.now() < end || n < 100; n++) {
    const number = String(n).padStart(5, '0');
    fs.writeFileSync('/proc/self/comm', `gen-${number}`);
    (0, eval)(`(function run${number}() {
        function leaf${number}(n) { for (let i = 0; i < 20; i++) n = (n * 31 + i) | 0; return n; }
        let sum = 0;
        for (let n = 0; n < 60000; n++) sum ^= leaf${number}(n);
        return sum;
    })`)();
    if (n % 3 === 0) globalThis.gc();
}
