<?php

declare(strict_types=1);

namespace Sched;

use Closure;
use Illuminate\Console\Scheduling\Event;
use Illuminate\Console\Scheduling\EventMutex;
use Illuminate\Contracts\Foundation\Application;

/**
 * Laravel's `withoutOverlapping` lock, which reaches other servers but outlives a KILL. A note beside it names
 * the run that took it, so that it can be freed once that run is known to have ended.
 *
 * It is taken before the task starts, so the task itself is told that it is free.
 */
final class OverlapLock implements EventMutex
{
    private EventMutex $mutex;
    /** A copy, since the lock's name depends on the command, which changes while it runs. */
    private Event $task;
    private bool $isOwn = false;

    public function __construct(private Application $app, Event $task, private string $run)
    {
        $this->task = clone $task;
        $this->mutex = $task->mutex;
    }

    /** `$hasEnded` is asked about the run that holds it. */
    public function isHeld(Closure $hasEnded): bool
    {
        if (! $this->task->withoutOverlapping || ! $this->mutex->exists($this->task)) {
            return false;
        }
        $holder = $this->note()->get();
        // Another server may have taken it while `sched` was answering.
        if ($holder === null || ! $hasEnded($holder) || $this->note()->get() !== $holder) {
            return true;
        }
        $this->release();

        return false;
    }

    public function take(): bool
    {
        if (! $this->task->withoutOverlapping) {
            return true;
        }
        $this->isOwn = (bool) $this->mutex->create($this->task);
        if ($this->isOwn) {
            $this->note()->put($this->run, (int) ($this->task->expiresAt * 60));
        }

        return $this->isOwn;
    }

    /** For a run whose own PHP was killed. */
    public function releaseIfOwn(): void
    {
        if ($this->note()->get() === $this->run) {
            $this->release();
        }
    }

    public function create(Event $event): bool
    {
        return true;
    }

    public function exists(Event $event): bool
    {
        return false;
    }

    public function forget(Event $event): void
    {
        // A run that has outlasted the lock's expiry must not free the next holder's.
        if ($this->isOwn && ($this->note()->get() ?? $this->run) === $this->run) {
            $this->release();
        }
        $this->isOwn = false;
    }

    private function release(): void
    {
        $this->note()->forget();
        $this->mutex->forget($this->task);
    }

    private function note(): CacheNote
    {
        return new CacheNote($this->app, $this->mutex, $this->task->mutexName() . '-sched-run');
    }
}
