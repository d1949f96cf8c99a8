<?php

declare(strict_types=1);

namespace Sched;

use Closure;
use Illuminate\Console\Scheduling\Event;
use Illuminate\Console\Scheduling\Schedule;

/**
 * A schedule's tasks by their ids. An id is the group, the fingerprint, and the number among identical tasks, or
 * `only` for a task that is alone in its group. Imported schedules hold ids, so they must not change.
 */
final class Tasks
{
    /** @var array<string, array{Event, Identity}> In the order of their definition. */
    public array $all = [];
    /** @var array<string, array<string, list<Event>>> By group and then by fingerprint. */
    private array $groups = [];

    public function __construct(Schedule $schedule)
    {
        $found = [];
        foreach ($schedule->events() as $task) {
            $identity = Identity::of($task);
            [$group, $fingerprint] = [$identity->group(), $identity->fingerprint()];
            $this->groups[$group][$fingerprint][] = $task;
            $found[] = [$task, $identity, $group, $fingerprint, count($this->groups[$group][$fingerprint])];
        }
        foreach ($found as [$task, $identity, $group, $fingerprint, $number]) {
            $isAlone = count($this->groups[$group]) === 1 && count($this->groups[$group][$fingerprint]) === 1;
            $this->all["$group-$fingerprint-" . ($isAlone ? 'only' : $number)] = [$task, $identity];
        }
    }

    /**
     * @param list<string> $listed The fingerprints that its group had, each once and in order
     * @param Closure(Event): bool $mayStandIn
     */
    public function find(string $id, array $listed, Closure $mayStandIn): ?Event
    {
        [$group, $fingerprint, $number] = explode('-', $id) + ['', '', ''];
        [$present, $index] = [$this->groups[$group] ?? [], max(0, (int) $number - 1)];
        if (isset($present[$fingerprint])) {
            return $present[$fingerprint][$index] ?? null;
        }

        // Arguments may be new at each boot. If as many tasks have come as have gone, they are the same ones.
        $listed = $number === 'only' ? [$fingerprint] : $listed;
        $gone = array_values(array_diff($listed, array_keys($present)));
        $new = array_values(array_diff_key($present, array_flip($listed)));
        $place = array_search($fingerprint, $gone, true);
        $task = $place !== false && count($new) === count($gone) ? $new[$place][$index] ?? null : null;

        return $task !== null && $mayStandIn($task) ? $task : null;
    }
}
