<?php

declare(strict_types=1);

namespace Sched;

use DateTimeImmutable;
use Illuminate\Console\Scheduling\Event;
use Illuminate\Console\Scheduling\Schedule;
use Illuminate\Contracts\Foundation\Application;

/** `onOneServer`, in the application's own cache. */
final class ServerClaim
{
    public function __construct(
        private Application $app,
        private Schedule $schedule,
        private Event $task,
        private Clock $clock,
    ) {
    }

    /** Says whether this server has the slot. */
    public function take(object $claim): bool
    {
        $minute = $this->clock->format('Hi') . $claim->suffix;
        $isNew = (bool) $this->schedule->serverShouldRun($this->task, $this->timeThatPrints($minute));
        if (($this->task->repeatSeconds ?? null) === null) {
            return $isNew;
        }

        // Laravel claims a whole minute, whose repeats come here one process at a time.
        $mutex = Internals::get($this->schedule, 'schedulingMutex');
        $note = new CacheNote($this->app, $mutex, $this->task->mutexName() . "$minute-sched-server");
        if ($isNew) {
            $note->put($claim->server, 3600);
        }

        return $isNew || $note->get() === $claim->server;
    }

    /** Laravel's key has only the hour and the minute, and there is no other way to add to it. */
    private function timeThatPrints(string $minute): DateTimeImmutable
    {
        $time = new class ($this->clock->format(DATE_ATOM)) extends DateTimeImmutable {
            public string $minute;

            public function format(string $format): string
            {
                return $format === 'Hi' ? $this->minute : parent::format($format);
            }
        };
        $time->minute = $minute;

        return $time;
    }
}
