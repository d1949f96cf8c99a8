<?php

declare(strict_types=1);

namespace Sched;

// `$schedChannel` comes from the line that loads these files.
(new Bridge(new Channel($schedChannel)))->attach();
unset($schedChannel);

// From here on it is `php artisan schedule:run`, since packages such as Telescope look for that name.
$_SERVER['argv'] = $argv = ['artisan', 'schedule:run'];
$_SERVER['argc'] = $argc = 2;
$_SERVER['PHP_SELF'] = $_SERVER['SCRIPT_NAME'] = $_SERVER['SCRIPT_FILENAME'] = 'artisan';
require getcwd() . '/artisan';
