<?php

declare(strict_types=1);

namespace Sched;

use Closure;
use DateTimeInterface;
use Illuminate\Console\Scheduling\Event;
use Illuminate\Console\Scheduling\Schedule;

/** What `schedule:run` gets in place of the application's schedule. */
final class RequestedSchedule extends Schedule
{
    public function __construct(private Schedule $real, private RequestedTasks $tasks, private Closure $mayStart)
    {
    }

    /** @return Event[] */
    public function events(): array
    {
        return $this->real->events();
    }

    public function dueEvents(mixed $app): RequestedTasks
    {
        return $this->tasks;
    }

    /** Every version asks this between a task's filters and its start, so that is where `sched` has its say. */
    public function serverShouldRun(Event $event, DateTimeInterface $time): bool
    {
        return ($this->mayStart)();
    }
}
