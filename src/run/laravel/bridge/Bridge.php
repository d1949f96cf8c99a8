<?php

declare(strict_types=1);

namespace Sched;

use Generator;
use Illuminate\Console\Application as Artisan;
use Illuminate\Console\Events\CommandStarting;
use Illuminate\Console\Events\ScheduledTaskFailed;
use Illuminate\Console\Scheduling\Event;
use Illuminate\Console\Scheduling\Schedule;
use Illuminate\Contracts\Foundation\Application;
use Symfony\Component\Console\Output\OutputInterface;

/** Lets the application's own `schedule:run` boot, and then hands it the tasks that `sched` asks for. */
final class Bridge
{
    private const FATAL = E_ERROR | E_PARSE | E_CORE_ERROR | E_COMPILE_ERROR;

    private ?object $request;
    private Clock $clock;
    private ?Dependencies $dependencies = null;
    private ?TaskRun $current = null;
    private bool $hasStarted = false;

    public function __construct(private Channel $channel)
    {
        $this->request = $channel->receive() ?? exit(0);
        $this->clock = new Clock($this->request->slot);
    }

    public function attach(): void
    {
        if ($this->request->do === 'list') {
            $this->dependencies = new Dependencies($this->clock);
        }
        Variables::replace($this->request->variables ?? null);
        $this->clock->stop();

        // A child that a task has forked runs this too.
        $pid = getmypid();
        register_shutdown_function(fn () => getmypid() === $pid ? $this->shutDown() : null);

        Artisan::starting(function (Artisan $artisan): void {
            $artisan->getLaravel()['events']->listen(
                CommandStarting::class,
                fn (CommandStarting $event) => $this->start($artisan, $event),
            );
        });
    }

    private function start(Artisan $artisan, CommandStarting $event): void
    {
        if ($this->hasStarted || $event->command !== 'schedule:run') {
            return;
        }
        $this->hasStarted = true;
        $event->output->setVerbosity(OutputInterface::VERBOSITY_QUIET);

        $app = $artisan->getLaravel();
        $schedule = $app->make(Schedule::class);
        $this->dependencies?->stopWatching();
        $app['events']->listen(ScheduledTaskFailed::class, function (ScheduledTaskFailed $failure): void {
            $this->current?->fail($failure->exception);
        });
        $app->instance(Schedule::class, new RequestedSchedule(
            $schedule,
            new RequestedTasks($this->serve($artisan, $app, $schedule)),
            fn (): bool => $this->current->start(),
        ));
    }

    /** @return Generator<Event> */
    private function serve(Artisan $artisan, Application $app, Schedule $schedule): Generator
    {
        // `schedule:run` has its stand-in by now. Everyone else gets the real one.
        $app->instance(Schedule::class, $schedule);
        $tasks = new Tasks($schedule);

        for (; $this->request !== null; $this->request = $this->channel->receive()) {
            $task = isset($this->request->task) ? $this->find($tasks) : null;
            if ($this->request->do === 'list') {
                $listing = new Listing($artisan, $this->clock, $this->dependencies);
                $this->channel->send('listed', $listing->of($tasks));
            } elseif ($task === null) {
                $this->channel->send('declined', ['why' => 'gone']);
            } elseif ($this->request->do === 'unlock') {
                $this->clock->resume();
                (new OverlapLock($app, $task, $this->request->run))->releaseIfOwn();
            } else {
                $this->current = new TaskRun($app, $schedule, $task, $this->request, $this->channel, $this->clock);
                yield from $this->current->offer();
                $this->current = null;
            }
        }
        $this->clock->resume();
    }

    private function find(Tasks $tasks): ?Event
    {
        $this->clock->stop();
        $isDue = fn (Event $task): bool => Internals::call($task, 'expressionPasses');
        $mustBeDue = $this->request->do === 'ask' && ! $this->request->is_manual;

        return $tasks->find($this->request->task, $this->request->listed, fn ($task) => ! $mustBeDue || $isDue($task));
    }

    /** Laravel hides PHP's own message, and its handler may be what has failed. */
    private function shutDown(): void
    {
        $error = error_get_last();
        if ($error !== null && ($error['type'] & self::FATAL) !== 0) {
            ini_set('memory_limit', '-1');
            fwrite(STDERR, "PHP Fatal error: {$error['message']} in {$error['file']}:{$error['line']}\n");
        } elseif ($this->current?->isRunning()) {
            fwrite(STDERR, "PHP exited before the task had returned.\n");
        }
        $this->current?->unlock();
    }
}
