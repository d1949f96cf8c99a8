<?php

declare(strict_types=1);

namespace Sched;

use Generator;
use Illuminate\Support\Collection;

/**
 * A `foreach` over this gets each task as `sched` asks for it. To every other method it is empty, so Laravel
 * finds no sub-minute task to repeat.
 */
final class RequestedTasks extends Collection
{
    private ?Generator $tasks = null;

    public function __construct(mixed $items = [])
    {
        // Methods such as `filter` make another of this class, from an array.
        if ($items instanceof Generator) {
            $this->tasks = $items;
        }
    }

    public function getIterator(): Generator
    {
        yield from $this->tasks ?? [];
    }
}
