<?php

declare(strict_types=1);

namespace Sched;

/** The variables that say which run this is, such as SCHED_RUN_ID. */
final class Variables
{
    /** @var list<string> */
    private static array $names = [];

    /** Symfony passes a variable on to a command only if it is in the arrays too. */
    public static function replace(?object $variables): void
    {
        foreach (self::$names as $name) {
            putenv($name);
            unset($_ENV[$name], $_SERVER[$name]);
        }
        self::$names = array_keys((array) $variables);
        foreach ((array) $variables as $name => $value) {
            putenv("$name=$value");
            $_ENV[$name] = $_SERVER[$name] = $value;
        }
    }
}
