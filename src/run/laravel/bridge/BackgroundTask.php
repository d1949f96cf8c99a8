<?php

declare(strict_types=1);

namespace Sched;

use Closure;
use Illuminate\Console\Events\ScheduledBackgroundTaskFinished;
use Illuminate\Console\Events\ScheduledTaskFailed;
use Illuminate\Console\Events\ScheduledTaskFinished;
use Illuminate\Console\Events\ScheduledTaskStarting;
use Illuminate\Console\Scheduling\Event;
use Illuminate\Contracts\Debug\ExceptionHandler;
use Illuminate\Contracts\Foundation\Application;
use Symfony\Component\Process\Process;
use Throwable;

/**
 * A task with `runInBackground`. `sched` has detached this process already and must see the command end, so
 * this takes the steps of `schedule:run` and of `schedule:finish` around a command in the foreground.
 */
final class BackgroundTask
{
    public function __construct(private Application $app, private Event $task)
    {
    }

    /** `$onLateFailure` gets what is thrown after the start, for which Laravel fires no event. */
    public function runToEnd(Closure $onLateFailure): void
    {
        $events = $this->app['events'];
        $events->dispatch(new ScheduledTaskStarting($this->task));
        $start = microtime(true);
        $hasStarted = false;
        try {
            $this->task->callBeforeCallbacks($this->app);
            $events->dispatch(new ScheduledTaskFinished($this->task, round(microtime(true) - $start, 2)));
            $hasStarted = true;
            $finish = method_exists($this->task, 'finish') ? 'finish' : 'callAfterCallbacksWithExitCode';
            $this->task->$finish($this->app, $this->execute());
            $events->dispatch(new ScheduledBackgroundTaskFinished($this->task));
        } catch (Throwable $thrown) {
            $hasStarted ? $onLateFailure($thrown) : $events->dispatch(new ScheduledTaskFailed($this->task, $thrown));
            $this->app->make(ExceptionHandler::class)->report($thrown);
        }
    }

    private function execute(): int
    {
        $output = new CommandOutput($this->task);
        $output->before();
        $this->task->runInBackground = false;
        try {
            return method_exists($this->task, 'execute')
                ? Internals::call($this->task, 'execute', $this->app)
                : Process::fromShellCommandline($this->task->buildCommand(), base_path(), timeout: null)->run();
        } finally {
            $this->task->runInBackground = true;
            $output->after();
        }
    }
}
