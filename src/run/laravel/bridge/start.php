<?php

declare(strict_types=1);

namespace Sched;

// The only file that an older PHP can parse.
if (PHP_VERSION_ID < 80000) {
    fwrite(STDERR, 'sched needs PHP 8.0 or later, and this is ' . PHP_VERSION . "\n");
    exit(1);
}

// The files that follow extend Laravel's classes.
require getcwd() . '/vendor/autoload.php';
