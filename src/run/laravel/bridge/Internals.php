<?php

declare(strict_types=1);

namespace Sched;

use Closure;

/** The protected members of a task. Laravel has no getter for its filters or its callbacks. */
final class Internals
{
    public static function get(object $task, string $property): mixed
    {
        return Closure::bind(fn () => $task->$property, null, $task)();
    }

    public static function set(object $task, string $property, mixed $value): void
    {
        Closure::bind(fn () => $task->$property = $value, null, $task)();
    }

    public static function call(object $task, string $method, mixed ...$arguments): mixed
    {
        return Closure::bind(fn () => $task->$method(...$arguments), null, $task)();
    }
}
