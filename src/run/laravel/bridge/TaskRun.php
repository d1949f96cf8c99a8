<?php

declare(strict_types=1);

namespace Sched;

use Closure;
use Generator;
use Illuminate\Console\Events\ScheduledTaskSkipped;
use Illuminate\Console\Scheduling\CallbackEvent;
use Illuminate\Console\Scheduling\Event;
use Illuminate\Console\Scheduling\Schedule;
use Illuminate\Contracts\Foundation\Application;
use ReflectionFunction;
use Throwable;

/** One attempt at one task. It waits for `sched` after the filters, and again once it has Laravel's locks. */
final class TaskRun
{
    private OverlapLock $lock;
    private bool $isOnOneServer;
    /** @var array<string, string>|null The answer for `sched` if the task goes no further. */
    private ?array $declined = null;
    /** Set when the task starts. */
    private ?Usage $usage = null;
    private ?Throwable $exception = null;

    public function __construct(
        private Application $app,
        private Schedule $schedule,
        private Event $task,
        private object $request,
        private Channel $channel,
        private Clock $clock,
    ) {
        $this->lock = new OverlapLock($app, $task, $request->run);
        $this->isOnOneServer = (bool) $task->onOneServer;
    }

    /**
     * Yields the task to `schedule:run`, which resumes this once it has dealt with it.
     *
     * @return Generator<Event>
     */
    public function offer(): Generator
    {
        Variables::replace($this->request->variables);
        $this->declined = $this->obstacle();
        if ($this->declined === null) {
            $this->prepare();
            $this->clock->stop();
            yield $this->task;
            $this->clock->resume();
            $this->unlock();
        }
        if ($this->usage !== null) {
            $this->channel->send('done', $this->result() + $this->usage->since());
        } elseif ($this->declined !== null) {
            $this->channel->send('declined', $this->declined);
        }
    }

    /** The filters have passed. Says whether `schedule:run` is to run the task now. */
    public function start(): bool
    {
        $this->clock->resume();
        $this->task->onOneServer = $this->isOnOneServer;
        $this->declined = null;

        $request = $this->channel->ask('ready');
        if ($request === null) {
            return $this->skip(null);
        }
        if (! $this->takeLocks($request) || ($request = $this->channel->ask('locked')) === null) {
            return false;
        }

        Variables::replace($request->variables);
        $this->usage = new Usage();
        if ($this->task instanceof CallbackEvent) {
            return true;
        }
        if (! $this->task->runInBackground) {
            (new CommandOutput($this->task))->attach();

            return true;
        }
        (new BackgroundTask($this->app, $this->task))->runToEnd(fn (Throwable $thrown) => $this->fail($thrown));

        return false;
    }

    public function isRunning(): bool
    {
        return $this->usage !== null;
    }

    public function fail(Throwable $exception): void
    {
        // Newer versions throw this for an exit code, which `sched` judges itself.
        if (! str_starts_with($exception->getMessage(), 'Scheduled command [') || ! $this->task->exitCode) {
            $this->exception = $exception;
            fwrite(STDERR, Trace::of($exception));
        }
    }

    public function unlock(): void
    {
        $this->lock->forget($this->task);
    }

    /** @return array<string, string>|null */
    private function obstacle(): ?array
    {
        return match (true) {
            $this->request->is_manual => null,
            ! $this->task->runsInEnvironment($this->app->environment()) => ['why' => 'environment'],
            ! $this->task->runsInMaintenanceMode() && $this->app->isDownForMaintenance() => ['why' => 'maintenance'],
            default => null,
        };
    }

    private function prepare(): void
    {
        // Only a pause keeps Laravel from asking the filters.
        $this->declined = ['why' => 'paused'];
        if ($this->request->is_manual && property_exists($this->task, 'evenWhenPaused')) {
            $this->task->evenWhenPaused = true;
        }
        $this->announceFilters('filters', 'when', passing: true);
        $this->announceFilters('rejects', 'skip', passing: false);
        $this->task->mutex = $this->lock;
        // So that `schedule:run` calls `start` once all the filters have passed.
        $this->task->skip(function (): bool {
            $this->task->onOneServer = true;

            return false;
        });
    }

    /** Puts a filter that always passes before each real one, to note which was asked last. */
    private function announceFilters(string $property, string $method, bool $passing): void
    {
        $filters = [];
        foreach ($this->request->asks_filters ? Internals::get($this->task, $property) : [] as $filter) {
            $filters[] = function () use ($filter, $method, $passing): bool {
                $this->declined = ['why' => 'filter', 'filter' => self::describe($filter, $method)];

                return $passing;
            };
            $filters[] = $filter;
        }
        Internals::set($this->task, $property, $filters);
    }

    private static function describe(mixed $filter, string $method): string
    {
        $function = $filter instanceof Closure ? new ReflectionFunction($filter) : null;
        if (isset($function?->getStaticVariables()['startTime'])) {
            return $method === 'when' ? '`between`' : '`unlessBetween`';
        }
        $file = SourceFile::inApplication((string) $function?->getFileName());

        return $file === null ? "`$method`" : "`$method` at $file:{$function->getStartLine()}";
    }

    /** In Laravel's order: a server whose task still runs does not claim the slot. */
    private function takeLocks(object $request): bool
    {
        // The wait for the lock of `sched` may have been long.
        $this->declined = $this->obstacle();
        if ($this->declined !== null) {
            return false;
        }
        if ($this->lock->isHeld(fn (string $run) => $this->channel->ask('held', ['run' => $run])?->has_ended)) {
            return $this->skip(['why' => 'overlap']);
        }
        $claim = new ServerClaim($this->app, $this->schedule, $this->task, $this->clock);
        if ($this->isOnOneServer && $request->claim !== null && ! $claim->take($request->claim)) {
            $this->declined = ['why' => 'other_server'];

            return false;
        }

        return $this->lock->take() || $this->skip(['why' => 'overlap']);
    }

    /** @param array<string, string>|null $declined */
    private function skip(?array $declined): bool
    {
        $this->declined = $declined;
        $this->app['events']->dispatch(new ScheduledTaskSkipped($this->task));

        return false;
    }

    /** @return array{code: int, error: ?string} */
    private function result(): array
    {
        $code = $this->task->exitCode;
        $error = match (true) {
            $this->exception !== null => get_class($this->exception) . ': ' . $this->exception->getMessage(),
            $code === null => 'Laravel gave no result for it',
            $code !== 0 && $this->task instanceof CallbackEvent => 'it returned false',
            default => null,
        };

        return ['code' => $error === null ? $code : ($code ?: 1), 'error' => $error];
    }
}
