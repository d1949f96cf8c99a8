<?php

declare(strict_types=1);

namespace Sched;

use Throwable;

/** An exception for `sched logs`: without the scheduler's own frames, and without arguments, which may be secret. */
final class Trace
{
    public static function of(Throwable $exception): string
    {
        $text = get_class($exception) . ": {$exception->getMessage()}\n";
        $text .= "  at {$exception->getFile()}:{$exception->getLine()}\n";
        foreach ($exception->getTrace() as $frame) {
            if (preg_match('/^(Illuminate.Console.Scheduling|Sched)\b/', $frame['class'] ?? '')) {
                break;
            }
            $text .= isset($frame['file']) ? "  at {$frame['file']}:{$frame['line']}\n" : '';
        }
        $cause = $exception->getPrevious();

        return $cause === null ? $text : "{$text}Caused by " . self::of($cause);
    }
}
