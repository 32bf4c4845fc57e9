<?php
// Calls statfs in places of many kinds. Before each call it prints what PHP says of its frames.
namespace Places;

// An entry of a backtrace has its own function and its caller's place.
function tell(array $trace, int $line): void {
    $frames = [];
    $place = __FILE__ . ":$line";
    foreach ($trace as $entry) {
        $is_a_file = in_array($entry['function'], ['eval', 'include']);
        $class = isset($entry['class']) ? explode("\0", $entry['class'])[0] . '::' : '';
        $frames[] = ($is_a_file ? '{main}' : $class . $entry['function']) . "  $place";
        $place = isset($entry['file']) ? "$entry[file]:$entry[line]" : '';
    }
    echo implode("\t", [...$frames, "{main}  $place"]), "\n";
}

function hit(): int {
    tell(debug_backtrace(DEBUG_BACKTRACE_IGNORE_ARGS), __LINE__); disk_free_space('/');
    return 0;
}

function pause(string $line): void {
    fwrite(STDERR, "$line\n");
    fgets(STDIN);
}

trait Greeting {
    function mixedIn() { hit(); }
}

class Base {
    function inherited() { hit(); }
}

class Box extends Base {
    use Greeting;
    function __construct(bool $hits = false) { $hits && hit(); }
    static function ofClass() { hit(); }
    function __call($name, $arguments) { hit(); }
    function __get($name) { return hit(); }
    function größe() { hit(); }
    function closure() { return function () { hit(); }; }
}

function throughC() {
    array_map(
        fn($it) => hit(),
        [1],
    );
}

function produce() { yield hit(); }
function middle() { yield from produce(); }
function delegate() { yield from middle(); }

function handlers() {
    try {
        throw new \Exception();
    } catch (\Exception) {
        hit();
    }
}

function deep(int $depth) { return $depth ? deep($depth - 1) : hit(); }
function deepThroughC(int $depth) { return $depth ? array_map('Places\deepThroughC', [$depth - 1]) : hit(); }

function warm(int $count) {
    for ($sum = 0, $n = 0; $n < $count; $n++) {
        $sum += $n == 99999 ? hit() : $n;
    }
}

pause('ready');
hit();
Box::ofClass();
$box = new Box(true);
$box->absent();
$box->missing;
$box->größe();
$box->mixedIn();
$box->inherited();
$box->closure()();
(new class { function nameless() { hit(); } })->nameless();
throughC();
preg_replace_callback('/b/', fn($it) => hit(), 'abc');
foreach (produce() as $it);
foreach (delegate() as $it);
handlers();
eval("\n\Places\hit();");
warm(100000);
PHP_VERSION_ID < 80100 ? throughC() : (new \Fiber('Places\throughC'))->start();
deepThroughC(2);
pause('paused');
deep(1000);
deepThroughC(60);
pause('done');
