<?php
// Has PHP-Parser parse its own sources and print them anew, so many times.
require '/usr/share/php/PhpParser/autoload.php';

$parser = (new PhpParser\ParserFactory())->create(PhpParser\ParserFactory::PREFER_PHP7);
$names = new PhpParser\NodeTraverser();
$names->addVisitor(new PhpParser\NodeVisitor\NameResolver());
$printer = new PhpParser\PrettyPrinter\Standard();
for ($left = (int) $argv[1]; $left > 0; $left--) {
    foreach (glob('/usr/share/php/PhpParser/{,*/,*/*/}*.php', GLOB_BRACE) as $file) {
        $printer->prettyPrintFile($names->traverse($parser->parse(file_get_contents($file))));
    }
}
